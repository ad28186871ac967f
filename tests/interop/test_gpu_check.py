"""What gpu-check promises when things go wrong, which a healthy GPU never shows."""

import os
import signal
import subprocess
import time
from pathlib import Path

import trainers
from gpu_check.cases import Section, Unavailable, run_case, run_section
from gpu_check.report import Report
from gpu_check.setting import T5_LARGE


def succeed(trial):
    trial.record({"Error": float("nan")})
    trial.record_speed({"Rate": 123456.0})


def crash(trial):
    trial.record({"Before": 1})
    print("last words", flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


def lack_a_tool(trial):
    raise Unavailable("no tool")


def lose_a_peer(trial):
    with trial.peer("the peer"):
        raise RuntimeError("broken")


def report_on(cases, timed):
    section = Section("key", "Title", "Text.", 60, cases)
    results = list(run_section(section, time.monotonic() + section.seconds, timed))
    return Report({}, sections=[(section, results)], complete=True), results


def test_no_case_stops_another():
    cases = {"crash": crash, "raise": lambda trial: 1 / 0, "lack": lack_a_tool, "peer": lose_a_peer}
    report, results = report_on(cases | {"fine": succeed}, timed=True)
    assert [result.status for result in results] == ["FAILED", "FAILED", "skipped", "ok", "ok"]
    assert results[0].figures == {"Before": 1}
    assert not report.passed
    for text in ("last words", "ZeroDivisionError", "no tool", "broken", "123456"):
        assert text in report.markdown()


def is_running(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def test_a_hung_case_is_stopped_with_its_programs():
    def hang(trial):
        program = subprocess.Popen(["sleep", "600"])
        trial.record({"pid": program.pid})
        program.wait()

    result = run_case("hang", hang, seconds=3, timed=True)
    assert result.problems == ["stopped at its time limit of 3 s"]
    deadline = time.monotonic() + 30
    while is_running(result.figures["pid"]) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_running(result.figures["pid"])


def test_speeds_are_withheld_without_a_real_gpu(tmp_path):
    report, _ = report_on({"fine": succeed}, timed=False)
    report.write(tmp_path)
    assert report.passed
    assert "123456" not in (tmp_path / "gpu-check.md").read_text()
    [result] = trainers.read_json(tmp_path / "gpu-check.json")["sections"]["key"]
    assert result["figures"] == {"Error": "nan", "Rate": None}


def test_flops_are_six_for_each_weight_and_token():
    """With one token on each side, every matrix of t5-large is used once."""
    parameters, norms_and_biases, scores = 737_668_096, 122 * 1024 + 2 * 32 * 16, 24 * 3 * 2 * 1024
    assert T5_LARGE.training_flops(1, 1) == 6 * (parameters - norms_and_biases + scores)
