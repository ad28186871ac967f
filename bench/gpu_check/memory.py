"""Planned memory against what the driver reports."""

import json
from functools import partial

import trainers
from trainers import Json

from gpu_check.cases import Section, Trial
from gpu_check.setting import MIB, T5_SMALL, TINY, Setting, random_job


def small_job(trial: Trial, setting: Setting, batch_size: int) -> Json:
    job = random_job(trial, setting, TINY if setting.quick else T5_SMALL, batch_size)
    return job | {"validation_file": job["train_file"], "max_eval_samples": 16, "max_steps": 2}


def require_within_plan(trial: Trial, figures: Json) -> None:
    planned, peak = figures["planned_bytes"], figures["peak_bytes"]
    trial.record({"Planned MiB": planned / MIB, "Peak MiB": peak / MIB})
    trial.require(0 < peak <= planned, f"a peak of {peak} bytes against a plan of {planned}")


def plan(job: Json) -> Json:
    return dict(json.loads(trainers.run_ours(["plan"], job, "--json")))


def check_training(setting: Setting, checkpointing: bool, trial: Trial) -> None:
    job = small_job(trial, setting, 32) | {"gradient_checkpointing": checkpointing}
    trial.record({"Batch": 32, "Estimate MiB": plan(job)["planned_bytes"] / MIB})
    require_within_plan(trial, trainers.train_ours(job).results)


def check_budget(setting: Setting, trial: Trial) -> None:
    """Half of the activations have to go."""
    job = small_job(trial, setting, 32)
    roomy = plan(job)
    budget = roomy["planned_bytes"] - roomy["memory"]["activations"] // 2
    results = trainers.train_ours(job | {"device_memory": budget}).results
    trial.record({"Batch": 32, "Budget MiB": budget / MIB})
    require_within_plan(trial, results)
    trial.require(results["planned_bytes"] <= budget, "the plan is over the budget")


def check_full_card(setting: Setting, trial: Trial) -> None:
    """On a large card this also takes the arena's offsets far past 32 bits."""
    most = 16 if setting.quick else 4096
    job = small_job(trial, setting, most) | {"gradient_checkpointing": False, "max_steps": 1}
    bench = job | {"per_device_train_batch_size": 1, "output_dir": str(trial.folder / "bench")}
    report = json.loads(trainers.run_ours(["bench", "memory"], bench, "--json"))
    batch_size = min(most, report["largest_batch"]["off"])
    trial.record({"Batch": batch_size, "Budget MiB": report["budget_bytes"] / MIB})
    run = trainers.train_ours(job | {"per_device_train_batch_size": batch_size})
    require_within_plan(trial, run.results)


def section(setting: Setting) -> Section:
    return Section(
        "memory",
        "Planned and real memory",
        "Training and evaluating t5-small's shape. The estimate is that of `plan`, the plan has "
        "the runtime's share as measured after warm-up, and the peak is the driver's figure.",
        50,
        {
            "checkpointing off": partial(check_training, setting, False),
            "checkpointing on": partial(check_training, setting, True),
            "a tight budget": partial(check_budget, setting),
            "the largest batch": partial(check_full_card, setting),
        },
    )
