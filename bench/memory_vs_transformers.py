"""Adds transformers' peak memory and step time to those of `ft-seq2seq bench memory`, on the CPU.

For each batch size, with checkpointing off and on, Seq2SeqTrainer takes two updates in a fresh
process, on random tokens of the same lengths. The peak is the kernel's figure for resident memory,
and the time is that of the second update, when the optimizer's state exists.
"""

import argparse
import json
import re
import sys
import tempfile
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import torch
import trainers
from speed_trainers import StepClock
from trainers import Json

MIB = 1 << 20
NAMES = ("ft-seq2seq", "transformers")

# The keys of a config that bear on the cost of a step of given size.
SHARED_KEYS = ("model_name_or_path", "optim", "dropout_rate", "label_smoothing_factor")


def peak_resident_bytes() -> int:
    """Not getrusage, whose figure a process inherits from its parent."""
    status = Path("/proc/self/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024


def take_steps(config: Json, source_length: int, target_length: int) -> Json:
    model = trainers.load_model(config)
    torch.manual_seed(0)

    def tokens(length: int) -> list[int]:
        return torch.randint(3, model.config.vocab_size, (length,)).tolist()

    examples = [
        {"input_ids": tokens(source_length), "labels": tokens(target_length)}
        for _ in range(config["per_device_train_batch_size"])
    ]
    clock = StepClock()
    with tempfile.TemporaryDirectory() as output:
        trainer = trainers.make_trainer(
            config | {"max_steps": 2, "output_dir": output}, model, examples
        )
        trainer.add_callback(clock)
        trainer.train()
    return {"peak_bytes": peak_resident_bytes(), "step_seconds": clock.ended[1] - clock.ended[0]}


def measure_transformers(config: Json, ours: Json, row: Json) -> Json | None:
    """None if the process was killed, as it is when memory runs out."""
    settings = {key: config[key] for key in SHARED_KEYS if key in config} | {
        "per_device_train_batch_size": row["batch_size"],
        "gradient_checkpointing": row["checkpointing"],
    }
    print(f"transformers: {settings}", file=sys.stderr)
    try:
        return trainers.in_fresh_process(
            take_steps, settings, ours["source_length"], ours["target_length"]
        )
    except BrokenProcessPool:
        print("transformers: the process was killed", file=sys.stderr)
        return None


def join(config: Json, ours: Json, max_batch_size: int) -> list[Json]:
    return [
        {
            "batch_size": row["batch_size"],
            "checkpointing": row["checkpointing"],
            "ft-seq2seq": row if row["fits"] else None,
            "transformers": (
                measure_transformers(config, ours, row)
                if row["batch_size"] <= max_batch_size
                else None
            ),
        }
        for row in ours["rows"]
    ]


def summarize(rows: list[Json]) -> Json | None:
    """From the two largest batch sizes that both trainers ran both ways.

    At the smallest, a peak may come from loading or from the optimizer instead of the batch.
    """
    incomplete = {row["batch_size"] for row in rows if not all(row[name] for name in NAMES)}
    sizes = sorted({row["batch_size"] for row in rows} - incomplete)
    if len(sizes) < 2:
        return None
    small, large = sizes[-2:]
    summary: Json = {"batch_sizes": [small, large]}
    for name in NAMES:
        cell = {(row["batch_size"], row["checkpointing"]): row[name] for row in rows}
        summary[name] = {
            f"mib_per_example_{word}": (
                (cell[large, on]["peak_bytes"] - cell[small, on]["peak_bytes"])
                / (large - small)
                / MIB
            )
            for word, on in (("off", False), ("on", True))
        } | {"time_ratio": cell[large, True]["step_seconds"] / cell[large, False]["step_seconds"]}
    return summary


def cells_of(step: Json | None) -> list[str]:
    if step is None:
        return ["-", "-"]
    return [f"{step['peak_bytes'] / MIB:.0f}", f"{step['step_seconds']:.2f}"]


def print_report(report: Json) -> None:
    table = [["Batch", "Checkpointing", "ft-seq2seq MiB", "s/step", "transformers MiB", "s/step"]]
    for row in report["rows"]:
        figures = [cell for name in NAMES for cell in cells_of(row[name])]
        table.append([str(row["batch_size"]), "on" if row["checkpointing"] else "off", *figures])
    trainers.print_table(table)
    summary = report["summary"]
    if summary is None:
        print("\nNo cost per example: both trainers must run at least two batch sizes.")
        return
    print("\nFrom batch sizes {} and {}:\n".format(*summary["batch_sizes"]))
    table = [["Trainer", "MiB per example, off", "MiB per example, on", "Time, on / off"]]
    table += [[name, *(f"{value:.2f}" for value in summary[name].values())] for name in NAMES]
    trainers.print_table(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, help="as for `ft-seq2seq bench memory`")
    parser.add_argument("--ours", type=Path, help="its saved --json output, instead of running it")
    parser.add_argument(
        "--max-batch-size", type=int, default=8, help="the largest to give transformers"
    )
    parser.add_argument("--json", type=Path, help="also write the results here")
    arguments = parser.parse_args()
    config = trainers.read_json(arguments.config)
    if "model_name_or_path" not in config:
        parser.error("the config must have a model_name_or_path")

    if arguments.ours:
        ours = trainers.read_json(arguments.ours)
    else:
        ours = json.loads(trainers.run_ours(["bench", "memory"], config, "--json"))
    rows = join(config, ours, arguments.max_batch_size)
    report = {
        "machine": trainers.describe_machine(),
        "source_length": ours["source_length"],
        "target_length": ours["target_length"],
        "rows": rows,
        "summary": summarize(rows),
    }
    print_report(report)
    if arguments.json:
        trainers.write_json(arguments.json, report)


if __name__ == "__main__":
    main()
