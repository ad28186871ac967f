"""A model made from config_name alone is drawn from the distributions that transformers uses."""

import itertools

import checks
import make_fixtures
import pytest
import torch
import trainers

# No two of the scales that these sizes give are alike.
SIZES = {"d_model": 96, "num_heads": 16, "d_kv": 3, "d_ff": 200, "initializer_factor": 0.5}
SIZES |= {"relative_attention_num_buckets": 64, "relative_attention_max_distance": 128}
DEVIATIONS = 5


def standardized(weight):
    return ((weight - weight.mean()) / weight.std()).flatten()


def assert_same_normal(name, ours, theirs):
    """Each statistic is within DEVIATIONS standard errors."""
    bound = DEVIATIONS / ours.numel() ** 0.5
    assert abs(ours.mean() / theirs.std()) <= bound, name
    assert abs(ours.std() / theirs.std() - 1) <= bound, name
    assert abs(standardized(ours).pow(4).mean() - 3) <= bound * 24**0.5, name


@pytest.mark.parametrize("name", ["relu-tied", "gated-untied"])
def test_initial_weights(job, tmp_path, name):
    folder = tmp_path / name
    make_fixtures.make_model(folder, make_fixtures.ARCHITECTURES[name] | SIZES)
    (folder / "model.safetensors").unlink()
    job |= {"config_name": str(folder), "tokenizer_name": str(folder), "learning_rate": 0.0}
    ours = trainers.weights_of(checks.open_output(job, trainers.train_ours(job)))

    theirs = trainers.weights_of(trainers.initialise_model(folder))
    if name == "gated-untied":
        # transformers 5 builds no separate head; version 4 draws it as it does the embedding.
        theirs["lm_head.weight"] = theirs["shared.weight"]
    assert ours.keys() == theirs.keys()
    for tensor, weight in ours.items():
        if weight.dim() == 1:
            assert torch.equal(weight, theirs[tensor]), tensor
        else:
            assert_same_normal(tensor, weight, theirs[tensor])

    count = 1024
    starts = {tensor: standardized(x)[:count] for tensor, x in ours.items() if x.dim() == 2}
    for a, b in itertools.combinations(starts, 2):
        assert abs(starts[a] @ starts[b]) <= DEVIATIONS * count**0.5, f"{a} follows {b}"
