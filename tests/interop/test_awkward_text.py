"""Awkward text gets the ids of transformers' tokenizers."""

import json
import random

import pytest
import trainers
import transformers

PARTS = [
    *["<", " <=", " <", "{", "}", "=", "-", "--", ".", "...", "0", "00", "000", "1", "_"],
    *[" ", " ", "  ", "\n", "\r\n", "\t", "\u00a0", "\u200b", "\u2581", "\x00", "\x85"],
    *["</s>", "<pad>", "<unk>", "<extra_id_0>", "<extra_id_17>", "<sep>"],
    *["the", "SELECT", "ha", "ing", "é", "e\u0301", "ő", "東京", "½", "ﬁ", "😀"],
]


def hub_tokenizer(name):
    return lambda: transformers.AutoTokenizer.from_pretrained(name)


def grown_tokenizer():
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")
    tokenizer.add_tokens([" <=", "{", transformers.AddedToken("}", lstrip=True, rstrip=True)])
    tokenizer.add_tokens(["<sep>"], special_tokens=True)
    return tokenizer


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(hub_tokenizer("google-t5/t5-small"), id="t5"),
        pytest.param(hub_tokenizer("google/flan-t5-small"), id="flan"),
        pytest.param(grown_tokenizer, id="added"),
        pytest.param(transformers.ByT5Tokenizer, id="bytes"),
    ],
)
def test_ids_match(tmp_path, make):
    folder, rows = tmp_path / "model", tmp_path / "rows.jsonl"
    make().save_pretrained(folder)
    transformers.T5Config().save_pretrained(folder)
    draw = random.Random(1)
    texts = ["".join(draw.choices(PARTS, k=draw.randint(0, 9))) for _ in range(5000)]
    trainers.write_rows(rows, ({"source": text, "target": ""} for text in texts))

    job = {"config_name": str(folder), "tokenizer_name": str(folder), "train_file": str(rows)}
    lines = trainers.run_ours(["data"], job, "--json").rstrip("\n").split("\n")

    expected = transformers.AutoTokenizer.from_pretrained(folder)(texts).input_ids
    for text, line, ids in zip(texts, lines, expected, strict=True):
        while ids[-2:] == [1, 1]:  # transformers adds an EOS to a text that ends with one
            ids.pop()
        assert json.loads(line)["input_ids"] == ids, ascii(text)
