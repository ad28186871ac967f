"""Checkpoints as transformers reads them, and stops under the real launchers."""

import signal
import time
from pathlib import Path

import checks
import pytest
import torch
import trainers
from safetensors.torch import load_file
from test_launchers import (
    FIXTURES,
    PATIENCE_SECONDS,
    TORCHRUN,
    free_port,
    installed,
    run_together,
    started,
    train_command,
)
from transformers import AutoTokenizer, TrainerState


@pytest.mark.parametrize("optim", ["adamw_torch", "adafactor"])
def test_a_checkpoint_holds_what_the_trainer_has(job, optim):
    job |= {"model_name_or_path": str(FIXTURES / "odd-sizes"), "max_steps": 2, "optim": optim}
    trainers.train_ours(job)
    folder = Path(job["output_dir"]) / "checkpoint-2"
    model = trainers.load_model(job)
    trainer = trainers.make_trainer(job, model, trainers.load_examples(job, "train_file"))
    trainer.train()

    ours = trainers.load_model(job | {"model_name_or_path": str(folder)})
    checks.assert_same_tensors(trainers.weights_of(ours), trainers.weights_of(model))
    moments = {
        f"{name}.{kind}": value
        for name, weight in model.named_parameters()
        for kind, value in trainer.optimizer.state[weight].items()
        if kind.startswith("exp_avg") and torch.is_tensor(value)
    }
    saved = load_file(folder / "optimizer.safetensors")
    assert saved.keys() == moments.keys()
    checks.assert_same_tensors(saved, moments)
    assert AutoTokenizer.from_pretrained(folder)("a")["input_ids"] == [100, 1]
    assert TrainerState.load_from_json(folder / "trainer_state.json").global_step == 2


def torchrun():
    return [*TORCHRUN, "--nproc-per-node", "2", "--master-port", free_port()]


def open_mpi():
    launcher = [installed("mpiexec.openmpi", "openmpi-bin"), "--allow-run-as-root"]
    return [*launcher, "--oversubscribe", "--mca", "oob_tcp_if_include", "lo", "-n", "2"]


def mpich():
    return [installed("mpiexec.hydra", "mpich"), "-iface", "lo", "-n", "2"]


@pytest.mark.parametrize(
    ("launcher", "stop"),
    [(torchrun, signal.SIGTERM), (open_mpi, signal.SIGUSR1), (mpich, signal.SIGUSR1)],
)
def test_a_signal_to_the_launcher_saves(tmp_path, launcher, stop):
    endless = train_command(tmp_path, "--max-steps", "1000000", "--save-strategy", "no")
    log = tmp_path / "metrics.jsonl"
    with started(launcher() + endless) as process:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (log.exists() and log.read_text()):
            assert process.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.01)
        process.send_signal(stop)
        output = process.communicate(timeout=PATIENCE_SECONDS)[0]
    assert output.count(f"stopped by {stop.name}") == 1, output
    (checkpoint,) = tmp_path.glob("checkpoint-*")
    step = int(checkpoint.name.removeprefix("checkpoint-"))
    output = run_together(train_command(tmp_path, "--max-steps", str(step + 1)))
    assert f"Resuming from {checkpoint}" in output
