"""Examples per second of ft-seq2seq and of Seq2SeqTrainer, on the same rows and CPU cores.

Both train one epoch in fp32 with Adafactor, dropout 0.1 and no recomputation. They take turns,
each time in a fresh process, so that a change in the machine's load falls on both.
"""

import argparse
import random
import statistics
import sys
import tempfile
from pathlib import Path

import trainers
from trainers import Json, Run

SETTINGS: Json = {
    "per_device_train_batch_size": 8,
    "num_train_epochs": 1,
    "optim": "adafactor",
    "learning_rate": 1e-4,
    "dropout_rate": 0.1,
    "gradient_checkpointing": False,
    "max_source_length": 512,
    "max_target_length": 128,
}


def load_and_train(config: Json) -> Run:
    return trainers.train_transformers(config, trainers.load_model(config))


def train_transformers(config: Json) -> Run:
    return trainers.in_fresh_process(load_and_train, config)


TRAINERS = {"ft-seq2seq": trainers.train_ours, "transformers": train_transformers}


def measure(model: str, rows: list[Json], rounds: int) -> dict[str, list[Json]]:
    """Each trainer's own train_runtime, which leaves out loading and saving."""
    runs: dict[str, list[Json]] = {name: [] for name in TRAINERS}
    for index in range(rounds):
        for name in sorted(TRAINERS, reverse=index % 2 == 1):
            with tempfile.TemporaryDirectory() as folder:
                config = SETTINGS | {
                    "model_name_or_path": model,
                    "train_file": f"{folder}/rows.jsonl",
                    "output_dir": f"{folder}/output",
                }
                trainers.write_rows(Path(config["train_file"]), rows)
                results = TRAINERS[name](config).results
            rate = len(rows) / results["train_runtime"]
            runs[name].append({"examples_per_second": rate, "train_loss": results["train_loss"]})
            print(f"round {index + 1}: {name}, {rate:.2f} examples/s", file=sys.stderr)
    return runs


def summarize(runs: list[Json]) -> Json:
    rates = [run["examples_per_second"] for run in runs]
    return {
        "median": statistics.median(rates),
        "slowest": min(rates),
        "fastest": max(rates),
        "train_loss": statistics.mean(run["train_loss"] for run in runs),
        "runs": runs,
    }


def print_report(report: Json) -> None:
    columns = ["median", "slowest", "fastest", "train_loss"]
    table = [["Trainer", "Examples/s, median", "Slowest", "Fastest", "Mean loss"]]
    for name, summary in report["trainers"].items():
        table.append([name, *(f"{summary[column]:.2f}" for column in columns)])
    trainers.print_table(table)
    machine = report["machine"]
    print(
        f"\nft-seq2seq trains {report['speedup']:.2f} times as fast as transformers "
        f"{machine['transformers']} on {machine['cores']} cores of {machine['processor']}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="JSON Lines with source and target")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--rows", type=int, default=96, help="how many to draw from the data")
    parser.add_argument("--seed", type=int, default=0, help="of the draw")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", type=Path, help="also write the results here")
    arguments = parser.parse_args()
    available = trainers.read_rows(arguments.data)
    if not 1 <= arguments.rows <= len(available) or arguments.rounds < 1:
        parser.error(f"--rows must be from 1 to {len(available)}, and --rounds at least 1")

    rows = random.Random(arguments.seed).sample(available, arguments.rows)
    runs = measure(arguments.model, rows, arguments.rounds)
    summaries = {name: summarize(runs[name]) for name in TRAINERS}
    report = {
        "machine": trainers.describe_machine(),
        "settings": SETTINGS | {key: vars(arguments)[key] for key in ("model", "rows", "seed")},
        "trainers": summaries,
        "speedup": summaries["ft-seq2seq"]["median"] / summaries["transformers"]["median"],
    }
    print_report(report)
    if arguments.json:
        trainers.write_json(arguments.json, report)


if __name__ == "__main__":
    main()
