"""Whole updates: tokens per second and memory beside transformers, and the share of the peak."""

import gc
import statistics
from functools import partial
from itertools import pairwise
from pathlib import Path

import torch
import trainers
from trainers import Json

from gpu_check.cases import Section, Trial
from gpu_check.setting import (
    MIB,
    T5_BASE,
    T5_LARGE,
    T5_SMALL,
    TINY,
    Setting,
    Shape,
    random_job,
)

# Dense bf16 with fp32 sums, in TFLOP/s, as NVIDIA states it. Any other card gets no share.
BF16_PEAKS = {
    "NVIDIA H200": 989,
    "NVIDIA H100 80GB HBM3": 989,
    "NVIDIA H100 PCIe": 756,
    "NVIDIA A100-SXM4-40GB": 312,
    "NVIDIA A100-SXM4-80GB": 312,
    "NVIDIA A100-PCIE-40GB": 312,
    "NVIDIA A100 80GB PCIe": 312,
    "NVIDIA GeForce RTX 4090": 165,
    "NVIDIA GeForce RTX 3090": 71,
    "NVIDIA GeForce RTX 3070": 40.6,
}


def tokens_per_example(job: Json) -> int:
    return int(job["max_source_length"] + job["max_target_length"])


def measure_ours(setting: Setting, shape: Shape, job: Json, trial: Trial) -> None:
    results = trainers.train_ours(job).results
    rate = results["train_tokens_per_second"]
    flops = shape.training_flops(job["max_source_length"], job["max_target_length"])
    teraflops = rate / tokens_per_example(job) * flops / 1e12
    trial.record_speed({"Tokens/s": rate, "TFLOP/s": teraflops})
    peak = BF16_PEAKS.get(setting.card.partition(" (sm_")[0])
    if peak is not None:
        trial.record_speed({"% of bf16 peak": 100 * teraflops / peak})
    trial.record({"Peak MiB": results["peak_bytes"] / MIB})
    trial.require(results["peak_bytes"] <= results["planned_bytes"], "the peak is over the plan")


def take_their_steps(job: Json, bf16: bool, batch_size: int, trial: Trial) -> None:
    from speed_trainers import StepClock  # needs transformers

    config = {key: job[key] for key in ("train_file", "max_source_length", "max_target_length")} | {
        "model_name_or_path": job["config_name"],
        "output_dir": job["output_dir"],
        "per_device_train_batch_size": batch_size,
        "max_steps": 6,
        "use_cpu": False,
        "bf16": bf16,
    }
    with torch.device("cuda"):
        model = trainers.initialise_model(Path(job["config_name"]))
    examples = trainers.load_examples(config, "train_file")[:batch_size]
    trainer = trainers.make_trainer(config, model, examples * config["max_steps"])
    clock = StepClock()
    trainer.add_callback(clock)
    trainer.train()
    seconds = statistics.median(end - start for start, end in pairwise(clock.ended[1:]))
    trial.record_speed({"transformers tokens/s": batch_size * tokens_per_example(job) / seconds})
    trial.record({"Its batch": batch_size, "Its attention": model.config._attn_implementation})
    free, total = torch.cuda.mem_get_info()
    trial.record({"Its peak MiB": (total - free) / MIB})  # its allocator gives nothing back


def measure_theirs(setting: Setting, job: Json, trial: Trial) -> None:
    """At the same batch size, or halved until it fits."""
    setting.require_transformers()
    batch_size = job["per_device_train_batch_size"]
    while batch_size > 0:
        try:
            return take_their_steps(job, setting.bf16, batch_size, trial)
        except torch.cuda.OutOfMemoryError:
            batch_size //= 2
        gc.collect()
        torch.cuda.empty_cache()
    trial.note("transformers runs out of memory with one example")


def measure(setting: Setting, shape: Shape, trial: Trial) -> None:
    batch_size, updates = (2, 2) if setting.quick else (32, 20)
    job = random_job(trial, setting, shape, batch_size) | {"max_steps": updates}
    trial.record({"Batch": batch_size})
    measure_ours(setting, shape, job, trial)
    with trial.peer("transformers"):
        measure_theirs(setting, job, trial)


def section(setting: Setting) -> Section:
    shapes = [TINY] if setting.quick else [T5_LARGE, T5_BASE, T5_SMALL]
    return Section(
        "steps",
        "Training speed and memory",
        "Random weights, 512 tokens in and 128 out, AdamW, dropout 0.1, and bf16 where the GPU has "
        "it. Our rate is over a whole run; that of Seq2SeqTrainer is its median update after the "
        "second. TFLOP/s counts the model's own products and nothing that is recomputed.",
        145,
        {shape.name: partial(measure, setting, shape) for shape in shapes},
    )
