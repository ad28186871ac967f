"""What the report says of the host, and whether its GPU is real."""

import ctypes
import importlib.metadata
import platform
import shutil
import subprocess
from functools import partial

import torch
from trainers import ROOT, Json, usable_cores

from gpu_check import attention
from gpu_check.cases import Section, Trial, Unavailable
from gpu_check.setting import Setting


def output_of(*command: str) -> str:
    """Empty if the command is missing or fails."""
    if shutil.which(command[0]) is None:
        return ""
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.stdout.strip() if done.returncode == 0 else ""


def commit() -> str:
    packed = ROOT / "COMMIT"
    if packed.is_file():
        return packed.read_text().strip() or "unknown"
    return output_of("git", "-C", str(ROOT), "describe", "--always", "--dirty") or "unknown"


def version_of(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def describe_software(setting: Setting) -> Json:
    return {
        "Commit": commit(),
        "Host": f"{platform.platform()}, {usable_cores()} cores",
        "C library": "the archive's" if setting.programs.loader else "the host's",
        "PyTorch": version_of("torch"),
        "transformers": version_of("transformers"),
    }


def ask_ours(setting: Setting, trial: Trial) -> None:
    timing = attention.time_ours(setting, attention.Problem(16, 64, heads=1, tokens=16))
    trial.record({"Card": timing["device"], "Precision": timing["precision"]})


def ask_driver(trial: Trial) -> None:
    query = ("--query-gpu=name,driver_version,memory.total", "--format=csv,noheader")
    listing = output_of("nvidia-smi", *query)
    if not listing:
        raise Unavailable("nvidia-smi is missing or lists no GPU")
    card, driver, memory = listing.splitlines()[0].rsplit(", ", 2)
    trial.record({"Card": card, "Driver": driver, "Memory": memory})


def ask_torch(trial: Trial) -> None:
    try:
        ctypes.CDLL("libcuda.so.1")
        torch.ones(1, device="cuda").sum().item()
    except (OSError, RuntimeError, AssertionError) as error:
        raise Unavailable(f"PyTorch saw no GPU ({error})") from error
    trial.record({"Card": torch.cuda.get_device_name()})


def ask_doctor(setting: Setting, trial: Trial) -> None:
    if setting.programs.loader:
        raise Unavailable("it starts itself again, which it cannot do through another loader")
    status, output = setting.programs.run(setting.programs.command("ft-seq2seq", "doctor"))
    for line in filter(None, output.splitlines()):
        trial.note(" ".join(line.split()))
    trial.require(status == 0, f"it exited with status {status}")


def section(setting: Setting) -> Section:
    return Section(
        "machine",
        "The GPU",
        "As each program sees it.",
        25,
        {
            "nvidia-smi": ask_driver,
            "ft-seq2seq": partial(ask_ours, setting),
            "PyTorch": ask_torch,
            "ft-seq2seq doctor": partial(ask_doctor, setting),
        },
    )
