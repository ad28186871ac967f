"""Checks and measures ft-seq2seq on a GPU, and writes gpu-check.md and gpu-check.json."""

import argparse
import dataclasses
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import trainers

from gpu_check import attention, correctness, machine, memory, programs, steps
from gpu_check.cases import Result, Section, run_section
from gpu_check.report import Report
from gpu_check.setting import Setting

# The most telling come first. Their limits and the first section's add up to 460 seconds.
SECTIONS = {
    "operations": correctness.operations,
    "training": correctness.training,
    "memory": memory.section,
    "attention": attention.section,
    "steps": steps.section,
    "sanitizer": correctness.sanitizer,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    add = parser.add_argument
    add("--output", type=Path, default=Path("runs"), help="the report's folder (default: runs)")
    add("--only", nargs="+", choices=SECTIONS, default=SECTIONS, help="the sections to run")
    add("--quick", action="store_true", help="tiny sizes, to try the command itself")
    add("--patience", type=float, default=1, help="multiplies the time limits")
    add("--build", type=Path, default=trainers.ROOT / "build", help="where the programs are")
    arguments = parser.parse_args()
    if not 0 < arguments.patience <= 1000:
        parser.error("--patience must be above 0, up to 1000")
    for path in programs.binaries_in(arguments.build):
        if not path.is_file():
            parser.error(f"{path} is missing; build with a CUDA toolkit and the tests (./run test)")
    try:
        arguments.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make the output folder: {error}")
    return arguments


@dataclasses.dataclass
class Schedule:
    """Runs sections one after another. Time that one leaves unused goes to the next."""

    report: Report
    output: Path
    patience: float
    deadline: float = dataclasses.field(default_factory=time.monotonic)
    timed: bool = False

    def run(self, section: Section) -> dict[str, Result]:
        section = dataclasses.replace(section, seconds=section.seconds * self.patience)
        self.deadline += section.seconds
        results: list[Result] = []
        self.report.sections.append((section, results))
        for result in run_section(section, self.deadline, self.timed):
            results.append(result)
            self.report.write(self.output)
            line = f"{result.status:8}{result.seconds:6.1f} s  {section.key}: {result.name}"
            print(line, file=sys.stderr, flush=True)
        return {result.name: result for result in results}


def identify_gpu(schedule: Schedule, setting: Setting) -> None:
    seen = {name: x.figures for name, x in schedule.run(machine.section(setting)).items()}
    setting.card = seen["ft-seq2seq"].get("Card", "none that ft-seq2seq can use")
    setting.bf16 = seen["ft-seq2seq"].get("Precision") != "fp32"
    setting.torch_has_gpu = "Card" in seen["PyTorch"]
    schedule.timed = setting.torch_has_gpu or "Card" in seen["nvidia-smi"]
    report = schedule.report
    driver = seen["nvidia-smi"].get("Driver", "unknown")
    report.facts = {"Card": setting.card, "Driver": driver} | report.facts
    if not setting.torch_has_gpu:
        report.warnings.append("PyTorch saw no GPU.")
    if not schedule.timed:
        report.warnings.append(
            "Nor did nvidia-smi, so nothing here counts as measured on a GPU, and every speed is "
            "withheld."
        )
    if setting.quick:
        report.warnings.append("With --quick all sizes are tiny, whatever the text says.")


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # One GPU for all: Seq2SeqTrainer would spread over every one that it sees.
    first_gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    os.environ.update(CUDA_VISIBLE_DEVICES=first_gpu, HF_HUB_OFFLINE="1")
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as folder:
        setting = Setting(programs.find_programs(arguments.build.resolve()), arguments.quick)
        setting.programs.serve_trainers(Path(folder))
        report = Report(machine.describe_software(setting))
        schedule = Schedule(report, arguments.output, arguments.patience)
        identify_gpu(schedule, setting)
        for key in arguments.only:
            schedule.run(SECTIONS[key](setting))
    report.facts["Seconds"] = round(time.monotonic() - started)
    report.complete = True
    report.write(arguments.output)
    print(report.markdown(), end="")
    return 0 if report.passed else 1
