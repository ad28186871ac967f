"""Model folders pass between transformers and ft-seq2seq in both directions."""

import checks
import make_fixtures
import pytest
import torch
import trainers
from make_fixtures import ARCHITECTURES

MT5 = {
    "model_type": "mt5",
    "architectures": ["MT5ForConditionalGeneration"],
    "tokenizer_class": "ByT5Tokenizer",
}
MODELS = ARCHITECTURES | {
    "mt5": ARCHITECTURES["gated-untied"] | MT5,
    "exact-gelu": ARCHITECTURES["odd-sizes"] | {"feed_forward_proj": "gelu"},
}


def with_model(job, folder, architecture):
    make_fixtures.make_model(folder, architecture)
    return job | {"model_name_or_path": str(folder)}


def is_tied(model):
    return model.lm_head.weight is model.shared.weight


@pytest.mark.parametrize("name", MODELS)
def test_output_is_what_transformers_trains(job, tmp_path, name):
    job = with_model(job, tmp_path / name, MODELS[name]) | {"max_steps": 3, "optim": "adafactor"}
    ours = checks.open_output(job, trainers.train_ours(job))
    assert is_tied(ours) == MODELS[name]["tie_word_embeddings"]

    theirs = trainers.load_model(job)
    before = trainers.weights_of(theirs)
    trainers.train_transformers(job, theirs)
    our_changes, their_changes = (
        {tensor: weight - before[tensor] for tensor, weight in trainers.weights_of(model).items()}
        for model in (ours, theirs)
    )
    checks.assert_same_tensors(our_changes, their_changes)


@pytest.mark.parametrize("name", ["relu-tied", "gated-untied", "mt5"])
@pytest.mark.parametrize(
    ("dtype", "shard_size"),
    [("float32", "1GB"), ("float32", "50KB"), ("float16", "1GB"), ("bfloat16", "25KB")],
)
def test_folder_saved_by_transformers(job, tmp_path, name, dtype, shard_size):
    job = with_model(job, tmp_path / name, MODELS[name])
    folder = tmp_path / "saved"
    model = trainers.load_model(job).to(getattr(torch, dtype))
    model.save_pretrained(folder, max_shard_size=shard_size)
    trainers.load_tokenizer(job).save_pretrained(folder)
    assert (folder / "model.safetensors.index.json").exists() == shard_size.endswith("KB")
    job["model_name_or_path"] = str(folder)
    checks.assert_same_first_update(job)

    job["output_dir"] = str(tmp_path / "second-output")
    assert checks.open_output(job, trainers.train_ours(job)).dtype == torch.float32


@pytest.mark.parametrize("name", ["relu-tied", "gated-untied"])
@pytest.mark.parametrize(("tokenizer", "size"), [(None, 384), (checks.T5_SMALL, 32100)])
def test_added_tokens_grow_the_vocabulary(job, tmp_path, name, tokenizer, size):
    added = ["<=", "{", "count(*)"] if tokenizer else ["<=", "select", "count(*)"]
    rows = [{"source": "owls {a} of age <= 3", "target": "select count(*) where age<=3"}]
    job = with_model(job, tmp_path / name, MODELS[name] | {"vocab_size": size})
    job = checks.with_rows(job, rows) | {"added_tokens": added, "tokenizer_name": tokenizer}
    model = checks.open_output(job, trainers.train_ours(job))
    assert model.shared.weight.shape[0] == model.lm_head.weight.shape[0] >= size + len(added)

    (example,) = trainers.load_examples(
        job | {"model_name_or_path": job["output_dir"]}, "train_file"
    )
    new_ids = {token for token in example["input_ids"] + example["labels"] if token >= size}
    assert new_ids == set(range(size, size + len(added)))
