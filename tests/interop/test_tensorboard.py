"""TensorBoard's own reader, which checks every checksum, must find what the run has logged."""

import json
import signal
import subprocess
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import numpy
import trainers
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from trainers import Json

MODEL = Path(__file__).parents[1] / "fixtures" / "relu-tied"
REPORTING = {
    "model_name_or_path": str(MODEL),
    "report_to": "tensorboard",
    "max_source_length": 16,
    "max_target_length": 16,
    "logging_steps": 1,
    "eval_strategy": "steps",
    "predict_with_generate": True,
}


def assert_reports_agree(folder: Path) -> list[Json]:
    """metrics.jsonl, the events and the chart all hold log_history, which this returns."""
    history = json.loads((folder / "trainer_state.json").read_text())["log_history"]
    lines = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    expected: dict[str, list[tuple[float, int, float]]] = {}
    for line in lines:
        time = line.pop("time")
        for name in line.keys() - {"step"}:
            tag = name.replace("_", "/", 1) if name.startswith("eval_") else f"train/{name}"
            expected.setdefault(tag, []).append((time, line["step"], numpy.float32(line[name])))
    assert lines == history

    reader = EventAccumulator(str(folder / "runs"), purge_orphaned_data=False).Reload()
    assert reader.file_version == 2
    assert expected == {
        tag: [(event.wall_time, event.step, event.value) for event in reader.Scalars(tag)]
        for tag in reader.Tags()["scalars"]
    }

    chart = ElementTree.parse(folder / "loss.svg")
    for curve, name in (("training", "loss"), ("evaluation", "eval_loss")):
        points = chart.find(f".//*[@id='{curve}']/{{*}}polyline").get("points").split()
        assert len(points) == sum(name in entry for entry in history)
    return history


def test_tensorboard_reads_every_number(job: Json) -> None:
    trainers.train_ours(job | REPORTING | {"max_steps": 130, "eval_steps": 50})
    history = assert_reports_agree(Path(job["output_dir"]))
    assert [entry["step"] for entry in history if "eval_bleu" in entry] == [50, 100, 130]


def test_a_killed_and_resumed_run_reports_each_step_once(job: Json, tmp_path: Path) -> None:
    folder = Path(job["output_dir"])
    settings = job | REPORTING | {"device": "cpu", "max_steps": 150, "eval_steps": 10}
    settings |= {"save_steps": 20, "per_device_train_batch_size": 1}
    trainers.write_json(tmp_path / "job.json", settings)
    # The run cannot get further ahead of this reader than the small pipe lets it.
    command = [str(trainers.program()), "train", str(tmp_path / "job.json")]
    with subprocess.Popen(command, stderr=subprocess.PIPE, bufsize=0, pipesize=4096) as process:
        for line in process.stderr:
            if line.startswith(b"step 25/150  loss"):
                process.kill()
                break
    assert process.returncode == -signal.SIGKILL
    before = (folder / "metrics.jsonl").read_text().splitlines()
    assert json.loads(before[-1])["step"] >= 24

    trainers.train_ours(settings)
    history = assert_reports_agree(folder)
    assert [entry["step"] for entry in history if "loss" in entry] == [*range(1, 151)]
    assert [entry["step"] for entry in history if "eval_loss" in entry] == [*range(10, 151, 10)]
    assert (folder / "metrics.jsonl").read_text().splitlines()[:22] == before[:22]
