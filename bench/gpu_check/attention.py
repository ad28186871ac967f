"""Attention's TFLOP/s, forward and backward together, beside PyTorch's."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from trainers import Json

from gpu_check.cases import Section, Trial
from gpu_check.setting import Setting

# The distances from which T5's 32 buckets tell no more apart.
ENCODER_REACH, DECODER_REACH = 91, 113
SECONDS_TO_MEASURE = 0.2


@dataclass(frozen=True)
class Problem:
    length: int
    head_size: int
    heads: int = 16
    tokens: int = 16384
    causal: bool = False
    bias: bool = True
    dropout_percent: int = 10

    @property
    def name(self) -> str:
        features = {"causal": self.causal, "bias": self.bias, "dropout": self.dropout_percent}
        present = [feature for feature, value in features.items() if value]
        return ", ".join([f"length {self.length}", f"head {self.head_size}", *present])

    @property
    def sequences(self) -> int:
        return self.tokens // self.length

    def teraflops(self, seconds: float, products: int = 7) -> float:
        """As FlashAttention counts: two products forward and five backward, halved if causal."""
        scores = self.tokens * self.length * self.heads / (2 if self.causal else 1)
        return products * 2 * scores * self.head_size / seconds / 1e12


PROBLEMS = [
    Problem(512, 64),
    Problem(512, 128),
    Problem(512, 64, dropout_percent=0),
    Problem(512, 64, bias=False, dropout_percent=0),
    Problem(128, 64, causal=True),
    Problem(2048, 64),
    Problem(2048, 128),
]
QUICK_PROBLEMS = [
    Problem(32, 64, heads=1, tokens=64, dropout_percent=0),
    Problem(32, 128, heads=1, tokens=64, causal=True),
]


def time_ours(setting: Setting, problem: Problem) -> Json:
    reach = (DECODER_REACH if problem.causal else ENCODER_REACH) if problem.bias else 0
    sizes = [problem.sequences, problem.length, problem.heads, problem.head_size, reach]
    arguments = [*sizes, problem.dropout_percent, int(problem.causal)]
    status, output = setting.programs.run(setting.programs.command("time_attention", *arguments))
    if status != 0:
        raise RuntimeError(f"time_attention exited with {status}: {output}")
    return dict(json.loads(output[output.index("{") :]))


def seconds_per_call(call: Callable[[], object]) -> float:
    """As time_attention.c does it, after one call to load the kernels."""

    def time_calls(count: int) -> float:
        started = time.perf_counter()
        for _ in range(count):
            call()
        torch.cuda.synchronize()
        return time.perf_counter() - started

    time_calls(1)
    count = 1
    while (elapsed := time_calls(count)) < SECONDS_TO_MEASURE:
        count *= 2
    return elapsed / count


def time_torch(setting: Setting, problem: Problem, with_bias: bool) -> float:
    setting.require_torch()
    dtype = torch.bfloat16 if setting.bf16 else torch.float32

    def noise(*shape: int) -> torch.Tensor:
        values = torch.empty(shape, device="cuda", dtype=dtype)
        return values.uniform_(-1, 1).requires_grad_()

    shape = (problem.sequences, problem.length, problem.heads, problem.head_size)
    query, key, value, gradient = (noise(*shape).transpose(1, 2) for _ in range(4))
    bias = noise(1, problem.heads, problem.length, problem.length) if with_bias else None
    inputs = [x for x in (query, key, value, bias) if x is not None]

    def forward_and_backward() -> object:
        context = torch.nn.functional.scaled_dot_product_attention(
            query,
            key,
            value,
            attn_mask=bias,  # a causal mask would be a part of it
            dropout_p=problem.dropout_percent / 100,
            is_causal=problem.causal and bias is None,
            scale=1,
        )
        return torch.autograd.grad(context, inputs, gradient)

    return seconds_per_call(forward_and_backward)


def measure(setting: Setting, problem: Problem, trial: Trial) -> None:
    ours = time_ours(setting, problem)
    forward, backward = ours["forward_seconds"], ours["backward_seconds"]
    trial.record_speed(
        {
            "ft-seq2seq": problem.teraflops(forward + backward),
            "Forward": problem.teraflops(forward, products=2),
            "Backward": problem.teraflops(backward, products=5),
        }
    )
    with trial.peer("flash attention"), sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        seconds = time_torch(setting, problem, with_bias=False)
        trial.record_speed({"PyTorch flash, no bias": problem.teraflops(seconds)})
    if problem.bias:
        with trial.peer("PyTorch with a bias"):
            seconds = time_torch(setting, problem, with_bias=True)
            trial.record_speed({"PyTorch with bias": problem.teraflops(seconds)})


def section(setting: Setting) -> Section:
    problems = QUICK_PROBLEMS if setting.quick else PROBLEMS
    return Section(
        "attention",
        "Attention, TFLOP/s",
        f"Forward and backward over {problems[0].tokens} tokens. Flash attention takes no bias, "
        "so the last column is whichever kernel PyTorch chooses for a bias with a gradient.",
        45,
        {problem.name: partial(measure, setting, problem) for problem in problems},
    )
