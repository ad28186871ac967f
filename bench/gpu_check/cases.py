"""Runs cases so that none can stop another: each has a process group and a deadline."""

import contextlib
import dataclasses
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import trainers
from trainers import Json

LOG_LINES_KEPT = 40


class Unavailable(Exception):
    """This host lacks something that a case needs."""


@dataclass
class Result:
    name: str
    figures: Json = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: bool = False
    seconds: float = 0
    log: str = ""

    @property
    def status(self) -> str:
        return "FAILED" if self.problems else "skipped" if self.skipped else "ok"


class Trial:
    """A case's own folder and its result so far, which outlives the case's process."""

    def __init__(self, name: str, folder: Path, timed: bool) -> None:
        self.folder = folder
        self.result = Result(name)
        self._timed = timed
        self.save()

    def save(self) -> None:
        trainers.write_json(self.folder / "result.new", dataclasses.asdict(self.result))
        (self.folder / "result.new").replace(self.folder / "result.json")

    def saved(self) -> Result:
        return Result(**trainers.read_json(self.folder / "result.json"))

    def record(self, figures: Json) -> None:
        self.result.figures |= figures
        self.save()

    def record_speed(self, figures: Json) -> None:
        """Figures that rest on a clock, which are withheld unless the GPU is known to be real."""
        self.record(figures if self._timed else dict.fromkeys(figures))

    def note(self, text: str) -> None:
        self.result.notes.append(text)
        self.save()

    def require(self, condition: bool, problem: str) -> None:
        if not condition:
            self.result.problems.append(problem)
            self.save()

    @contextlib.contextmanager
    def peer(self, name: str) -> Iterator[None]:
        """A peer that cannot run leaves a note in place of its figures, and fails no check."""
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self.note(f"no figure from {name}: {summary_of(error)}")


Case = Callable[[Trial], None]


@dataclass
class Section:
    key: str
    title: str
    explanation: str
    seconds: float
    cases: dict[str, Case]


def summary_of(error: Exception) -> str:
    first_line = str(error).partition("\n")[0][:300]
    return first_line if isinstance(error, Unavailable) else f"{type(error).__name__}: {first_line}"


def run_in_child(case: Case, trial: Trial) -> None:
    os.setsid()
    log = os.open(trial.folder / "log", os.O_WRONLY | os.O_APPEND)
    os.dup2(log, sys.stdout.fileno())
    os.dup2(log, sys.stderr.fileno())
    os.environ["TMPDIR"] = tempfile.tempdir = str(trial.folder)
    try:
        case(trial)
    except Unavailable as reason:
        trial.result.skipped = True
        trial.note(str(reason))
    except Exception as error:
        traceback.print_exc()
        trial.require(False, summary_of(error))


def supervise(case: Case, trial: Trial, seconds: float) -> str | None:
    """Why the case did not reach its end, if it did not. Forking saves importing PyTorch again,
    and is safe because this process never starts CUDA."""
    child = multiprocessing.get_context("fork").Process(target=run_in_child, args=(case, trial))
    child.start()
    assert child.pid is not None
    try:
        child.join(seconds)
        status = child.exitcode
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()
        child.join(2)  # a process stuck in the driver may never go
    if status is None:
        return f"stopped at its time limit of {seconds:.0f} s"
    return f"its process ended with status {status}" if status != 0 else None


def run_case(name: str, case: Case, seconds: float, timed: bool) -> Result:
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as folder:
        log = Path(folder) / "log"
        log.touch()
        trial = Trial(name, Path(folder), timed)
        mishap = supervise(case, trial, seconds)
        result = trial.saved()
        if mishap is not None:
            result.problems.append(mishap)
        if result.problems:
            result.log = "\n".join(log.read_text(errors="replace").splitlines()[-LOG_LINES_KEPT:])
    result.seconds = round(time.monotonic() - started, 1)
    return result


def run_section(section: Section, deadline: float, timed: bool) -> Iterator[Result]:
    """A case that hangs leaves each later one half of an even share of the section's time."""
    reserve = section.seconds / len(section.cases) / 2
    for index, (name, case) in enumerate(section.cases.items()):
        later = len(section.cases) - index - 1
        yield run_case(name, case, max(deadline - time.monotonic() - later * reserve, 0), timed)
