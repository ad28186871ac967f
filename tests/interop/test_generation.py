"""Pretrained models write what they write in transformers. Rounding may decide a near tie."""

import checks
import pytest
import trainers

PROMPTS = ["translate English to German: ", "translate English to French: ", "summarize: ", ""]


def short_sources():
    questions = sorted(set(trainers.sample_questions()), key=lambda q: (len(q), q))
    return [PROMPTS[i % len(PROMPTS)] + question for i, question in enumerate(questions[:100])]


@pytest.mark.parametrize("name", [checks.T5_SMALL, checks.FLAN_T5_SMALL])
@pytest.mark.parametrize("beams", [1, 4])
def test_same_outputs(name, beams):
    config = {"model_name_or_path": name}
    model, tokenizer = trainers.load_model(config), trainers.load_tokenizer(config)
    sources = short_sources()
    search = {"num_beams": beams, "max_length": 16}
    theirs = trainers.generate_transformers(model, tokenizer, sources, 25, search)
    ours = trainers.generate_ours(name, sources, 8, search)
    assert len(ours) == 100
    assert len(set(theirs)) >= 80
    differing = [pair for pair in zip(ours, theirs, strict=True) if pair[0] != pair[1]]
    print(f"{100 - len(differing)} of 100 are equal")
    assert len(differing) <= 1, differing
