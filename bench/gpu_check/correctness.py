"""The operation cases, short trainings against the CPU backend, and compute-sanitizer."""

import dataclasses
import json
import math
import os
import re
import shutil
from functools import partial
from pathlib import Path

import torch
import trainers
from trainers import Json, Run, Tensors

from gpu_check import programs
from gpu_check.cases import Case, Section, Trial, Unavailable
from gpu_check.setting import (
    FIXTURES,
    T5_SMALL,
    TINY,
    Setting,
    common_job,
    random_job,
)

ON_THE_GPU = {"FT_TEST_BACKEND": "cuda", "FT_TEST_REQUIRE_DEVICE": "1"}
OPTIMIZERS = {"relu-tied": "adamw_torch", "gated-wide-head": "adafactor"}
FP32_BOUNDS = {"median": 1e-4, "worst": 1e-3}

# ---- Operations ----------------------------------------------------------------------------------


def operations_command(setting: Setting) -> list[str]:
    return setting.programs.command("test_ops", *(["embed", "cast"] if setting.quick else []))


def check_operations(setting: Setting, trial: Trial) -> None:
    status, output = setting.programs.run(operations_command(setting), **ON_THE_GPU)
    verdicts = dict(re.findall(r"Test: (\w+) \.\.\..*?(passed|FAILED)", output, re.DOTALL))
    failed = [name for name, verdict in verdicts.items() if verdict == "FAILED"]
    trial.record({"Tests": len(verdicts), "Failed": len(failed)})
    trial.require(status == 0 and bool(verdicts), f"test_ops exited with status {status}")
    # One illegal access spoils the process, so only a test that fails alone is at fault.
    for name in failed:
        alone = setting.programs.command("test_ops", name)
        status, output = setting.programs.run(alone, **ON_THE_GPU)
        reasons = re.findall(r"^ +\d+\. (.*)", output, re.MULTILINE)
        trial.require(status == 0, f"{name} fails alone: {'; '.join(reasons[:3])}")


def operations(setting: Setting) -> Section:
    return Section(
        "operations",
        "Operations",
        "The cases that every backend must pass, against references in fp64.",
        40,
        {"test_ops": partial(check_operations, setting)},
    )


# ---- Training ------------------------------------------------------------------------------------


def read_gradients(path: Path) -> Tensors:
    """A file of fp32 tensors, flattened. The host may lack the safetensors package."""
    data = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    return {
        name: torch.frombuffer(data[start + first : start + end], dtype=torch.float32)
        for name, entry in json.loads(data[8:start]).items()
        if name != "__metadata__"
        for first, end in [entry["data_offsets"]]
    }


@dataclasses.dataclass
class Training:
    run: Run
    gradients: Tensors
    weights: bytes

    @property
    def losses(self) -> list[float]:
        assert self.run.eval_loss is not None
        return [*self.run.logged("loss"), self.run.eval_loss]


def train(job: Json) -> Training:
    output = Path(job["output_dir"])
    gradients = output.with_name("gradients.safetensors")
    run = trainers.train_ours(job | {"gradients_file": str(gradients)})
    return Training(run, read_gradients(gradients), (output / "model.safetensors").read_bytes())


def short_job(trial: Trial, setting: Setting, model: Path, optimizer: str, bf16: bool) -> Json:
    """Updates of ragged micro-batches, with dropout, and an evaluation."""
    if bf16 and not setting.bf16:
        raise Unavailable("this GPU has no bf16")
    job = common_job(trial) | {
        "model_name_or_path": str(model),
        "train_file": str(FIXTURES / "rows.jsonl"),
        "validation_file": str(FIXTURES / "rows.jsonl"),
        "max_source_length": 512,
        "max_target_length": 256,
        "per_device_train_batch_size": 2,
        "global_batch_size": 8,
        "optim": optimizer,
        "learning_rate": 1e-3,
        "max_steps": 4,
        "bf16": bf16,
        "tf32": False,
        "gradient_checkpointing": False,
    }
    if setting.quick:
        job |= {"max_steps": 1, "max_eval_samples": 1}
    if setting.quick and not bf16:
        job |= {"max_source_length": 12, "max_target_length": 12}
    return job


def compare_with_cpu(trial: Trial, job: Json) -> Json:
    """Checks all but the gradients, whose errors it returns."""
    gpu = train(job)
    cpu = train(job | {"device": "cpu", "bf16": False})
    errors = trainers.median_and_worst(gpu.gradients, cpu.gradients)
    trial.record({f"{key.title()} tensor": error for key, error in errors.items()})
    trial.require(math.isfinite(errors["worst"]), "a gradient is not finite")
    gaps = [abs(a / b - 1) for a, b in zip(gpu.losses, cpu.losses, strict=True)]
    trial.record({"Losses": max(gaps)})
    bound = 2e-2 if job["bf16"] else 1e-4
    trial.require(all(gap <= bound for gap in gaps), f"losses {gpu.losses}, not {cpu.losses}")

    os.environ["FT_CHECK_ARENA"] = "1"
    same = train(job | {"gradient_checkpointing": True}).weights == gpu.weights
    trial.record({"Same bytes": "yes" if same else "no"})
    trial.require(same, "recomputation in the checking arena gives other weights")
    return errors


def require_within(trial: Trial, errors: Json, bounds: Json) -> None:
    for key, bound in bounds.items():
        trial.record({f"Bound on {key}": bound})
        trial.require(errors[key] <= bound, f"the {key} tensor's error is over its bound")


def twice(errors: Json) -> Json:
    return {key: 2 * error for key, error in errors.items()}


def check_fixture(setting: Setting, name: str, bf16: bool, trial: Trial) -> None:
    autocast = trainers.read_json(FIXTURES / name / "expected.json")["autocast_error"]
    job = short_job(trial, setting, FIXTURES / name, OPTIMIZERS[name], bf16)
    require_within(trial, compare_with_cpu(trial, job), twice(autocast) if bf16 else FP32_BOUNDS)


def check_full_size(setting: Setting, bf16: bool, trial: Trial) -> None:
    """Products of a real model's sizes, for which cuBLASLt picks other kernels. The model is gated
    because in a ReLU one of this size, rounding alone can switch a unit and upset a tensor."""
    shape = dataclasses.replace(TINY if setting.quick else T5_SMALL, gated=True)
    model = trial.folder / "start"
    job = short_job(trial, setting, model, "adafactor", bf16) | {"learning_rate": 1e-4}
    start = {"device": "cpu", "max_steps": 1, "learning_rate": 0, "output_dir": str(model)}
    trainers.train_ours(random_job(trial, setting, shape, 1) | start)
    job["max_steps"] = min(job["max_steps"], 2)
    if not bf16:
        require_within(trial, compare_with_cpu(trial, job), FP32_BOUNDS)
        return
    job["dropout_rate"] = 0  # autocast is slow on many CPUs, and takes no dropout on a GPU
    errors = compare_with_cpu(trial, job)
    with trial.peer("autocast, so the gradients have no bound"):
        setting.require_transformers()
        autocast = trainers.autocast_error(job, draws=1, device="cuda")
        require_within(trial, errors, twice(autocast))


def training(setting: Setting) -> Section:
    precisions = {"fp32": False, "bf16": True}
    cases: dict[str, Case] = {
        f"{name}, {label}": partial(check_fixture, setting, name, bf16)
        for name in OPTIMIZERS
        for label, bf16 in precisions.items()
    }
    size = "tiny" if setting.quick else "t5-small"
    for label, bf16 in precisions.items():
        cases[f"gated {size}, {label}"] = partial(check_full_size, setting, bf16)
    return Section(
        "training",
        "Training against the CPU backend",
        "Relative errors of the first update's gradient tensors and of all losses, with dropout in "
        "all but the last case. A bf16 bound is twice the error of PyTorch's autocast. *Same "
        "bytes* compares the weights with those of a run that recomputes, in the arena's checking "
        "mode.",
        80,
        cases,
    )


# ---- compute-sanitizer ---------------------------------------------------------------------------

FOUND_ERRORS = 99


def find_sanitizer() -> str:
    toolkits = [str(home / "bin") for home in programs.cuda_homes()]
    found = shutil.which("compute-sanitizer", path=":".join([*os.get_exec_path(), *toolkits]))
    if found is None:
        raise Unavailable("compute-sanitizer is not installed")
    return found


def sanitize(setting: Setting, trial: Trial, tool: str, command: list[str]) -> None:
    # Some tests ask for too much memory on purpose.
    options = ["--tool", tool, "--target-processes", "all", "--report-api-errors", "no"]
    options += ["--print-limit", "4", "--error-exitcode", str(FOUND_ERRORS)]
    if tool != "memcheck":
        options += ["--kernel-name", "kns=_GLOBAL__N_"]  # ours, in unnamed namespaces; not cuBLAS
    status, output = setting.programs.run(
        [find_sanitizer(), *options, *command], FT_CHECK_ARENA="1", **ON_THE_GPU
    )
    refusal = re.search("Device not supported|before first instrumented API call", output)
    if refusal:
        raise Unavailable(f"compute-sanitizer cannot watch this GPU: {refusal[0]}")
    summary = re.search(r"SUMMARY: (.*)", output)
    trial.record({"Summary": summary[1] if summary else "none"})
    trial.require(status == 0 and summary is not None, f"it exited with status {status}")


def sanitize_training(setting: Setting, tool: str, name: str, trial: Trial) -> None:
    job = short_job(trial, setting, FIXTURES / name, OPTIMIZERS[name], setting.bf16)
    path = trial.folder / "job.json"
    trainers.write_json(path, job | {"max_steps": 1, "gradient_checkpointing": True})
    sanitize(setting, trial, tool, setting.programs.command("ft-seq2seq", "train", path))


def sanitize_operations(setting: Setting, trial: Trial) -> None:
    sanitize(setting, trial, "memcheck", operations_command(setting))


def sanitizer(setting: Setting) -> Section:
    cases: dict[str, Case] = {
        f"{tool}, {name}": partial(sanitize_training, setting, tool, name)
        for tool in ("memcheck", "racecheck", "synccheck")
        for name in OPTIMIZERS
    }
    cases["memcheck, test_ops"] = partial(sanitize_operations, setting)
    return Section(
        "sanitizer",
        "compute-sanitizer",
        "An update and an evaluation with each buffer allocated apart, and the operation cases.",
        75,
        cases,
    )
