"""What the comparison of speed rests on. Nothing here judges a time."""

import argparse
import json

import pytest
import speed_vs_transformers as speed
import trainers

FIXTURES = trainers.ROOT / "tests" / "fixtures"


@pytest.mark.parametrize("name", ["relu-tied", "gated-untied"])
def test_the_script_and_the_program_count_the_same_useful_flops(name):
    model = str(FIXTURES / name)
    config = {"model_name_or_path": model, "train_file": str(FIXTURES / "rows.jsonl")}
    config |= speed.SETTINGS | {"per_device_train_batch_size": 8, "max_steps": 1}
    report = json.loads(trainers.run_ours(["bench", "speed"], config, "--json"))
    lengths = speed.lengths_of(model, trainers.read_rows(FIXTURES / "rows.jsonl"))
    assert report["tokens"] == sum(map(sum, lengths))
    assert report["useful_flops"] == speed.useful_flops(model, lengths)


def test_the_tuned_peer_gets_the_same_rows_with_little_padding():
    rows = [{"source": "a" * (n * 37 % 400 + 1), "target": str(n)} for n in range(1600)]
    case = speed.Case(str(FIXTURES / "relu-tied"), False, batch_size=8, updates=4, rounds=1)
    grouped = speed.grouped_batches(case, rows, seed=0)
    lengths = [[len(row["source"]) for row in batch] for batch in grouped]
    assert sum(8 * max(batch) for batch in lengths) < 1.1 * sum(map(sum, lengths))
    assert sum(map(sum, lengths)) / 32 == pytest.approx(200, rel=0.1)
    targets = [
        sorted(row["target"] for batch in batches for row in batch)
        for batches in (grouped, speed.shuffled(grouped, seed=0))
    ]
    assert targets[0] == targets[1]


@pytest.mark.parametrize("path", ["/no/such/libopenblas.so.0", "libm.so.6"])
def test_a_library_that_would_replace_no_product_is_refused(path):
    with pytest.raises(argparse.ArgumentTypeError, match="must be a BLAS library"):
        speed.library(path)
