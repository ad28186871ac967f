"""Dev loss after ft-seq2seq and Seq2SeqTrainer have each trained on the same rows and recipe.

Both get the same starting weights, and the token ids that `ft-seq2seq data` prints. Each draws its
own order of rows and its own dropout masks, so the losses differ as two seeds of one trainer would.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

import trainers
from trainers import Example, Json

# These say how rows become ids, or what follows training. The peer gets the ids, and gives a loss.
NOT_FOR_THE_PEER = {"dataset", "dataset_dir", "max_train_samples", "predict_with_generate"}


def examples_of(config: Json, split: str) -> list[Example]:
    lines = trainers.run_ours(["data"], config, "--split", split, "--json").splitlines()
    return [{key: row[key] for key in ("input_ids", "labels")} for row in map(json.loads, lines)]


def save_starting_model(config: Json, folder: str) -> None:
    """Saves the model untrained, with the rows that ft-seq2seq draws for added tokens."""
    untrained = {"learning_rate": 0, "max_steps": 1, "do_eval": False, "output_dir": folder}
    trainers.run_ours(["train"], config | untrained)


def our_loss(config: Json) -> float:
    trainers.run_ours(["train"], config)
    return float(trainers.read_json(Path(config["output_dir"]) / "eval_results.json")["eval_loss"])


def transformers_loss(config: Json) -> float:
    recipe = {key: value for key, value in config.items() if key not in NOT_FOR_THE_PEER}
    model = trainers.load_model(recipe)
    trainer = trainers.make_trainer(
        recipe | {"do_eval": False}, model, examples_of(config, "train")
    )
    trainer.train()

    # Trainer.evaluate would average the batches' means; ours is the mean over all target tokens.
    dev = sorted(examples_of(config, "eval"), key=lambda example: len(example["input_ids"]))
    total = 0.0
    model.eval().requires_grad_(False)
    for first in range(0, len(dev), 8):
        batch = dev[first : first + 8]
        tokens = sum(len(example["labels"]) for example in batch)
        total += float(model(**trainer.data_collator(batch)).loss) * tokens
    return total / sum(len(example["labels"]) for example in dev)


TRAINERS = {"ft-seq2seq": our_loss, "transformers": transformers_loss}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, help="such as configs/spider-t5-small.json")
    parser.add_argument("--dataset-dir", required=True)
    parser.add_argument("--rows", type=int, default=640, help="the first so many are trained on")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    recipe = trainers.read_json(arguments.config) | {
        "dataset_dir": arguments.dataset_dir,
        "max_train_samples": arguments.rows,
        "predict_with_generate": False,
    }

    losses: dict[str, list[float]] = {name: [] for name in TRAINERS}
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as folder:
            start = f"{folder}/start"
            save_starting_model(recipe | {"seed": seed}, start)
            config = recipe | {"seed": seed, "model_name_or_path": start}
            for name, train in TRAINERS.items():
                losses[name].append(train(config | {"output_dir": f"{folder}/{name}"}))
                print(f"seed {seed}: {name}, dev loss {losses[name][-1]:.4f}", file=sys.stderr)

    table = [["Trainer", *(f"Seed {seed}" for seed in arguments.seeds), "Mean"]]
    for name, values in losses.items():
        table.append([name, *(f"{loss:.4f}" for loss in [*values, statistics.mean(values)])])
    trainers.print_table(table)
    ours, theirs = map(statistics.mean, losses.values())
    print(f"\nft-seq2seq's mean dev loss differs from transformers' by {ours / theirs - 1:+.1%}.")


if __name__ == "__main__":
    main()
