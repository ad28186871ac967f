"""The report, as Markdown and as JSON."""

import dataclasses
import math
from dataclasses import dataclass, field
from pathlib import Path

import trainers
from trainers import Json

from gpu_check.cases import Result, Section


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "-" if value is None else str(value)


def table_of(results: list[Result]) -> str:
    columns = list(dict.fromkeys(key for result in results for key in result.figures))
    rows = [
        [result.name, result.status, *(cell(result.figures.get(key)) for key in columns)]
        for result in results
    ]
    return trainers.format_table([["Case", "Result", *columns], *rows])


def remarks_on(result: Result) -> list[str]:
    lines = [f"- **{result.name}: {problem}**" for problem in result.problems]
    lines += [f"- {result.name}: {note}" for note in result.notes]
    return lines + (["", "```", result.log, "```", ""] if result.log else [])


def as_json(result: Result) -> Json:
    """JSON has no NaN, so that becomes a string."""
    figures = {
        key: str(value) if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in result.figures.items()
    }
    return dataclasses.asdict(result) | {"figures": figures, "status": result.status}


@dataclass
class Report:
    facts: Json
    warnings: list[str] = field(default_factory=list)
    sections: list[tuple[Section, list[Result]]] = field(default_factory=list)
    complete: bool = False

    def count(self, status: str) -> int:
        return sum(result.status == status for _, results in self.sections for result in results)

    @property
    def passed(self) -> bool:
        return self.complete and self.count("FAILED") == 0

    @property
    def verdict(self) -> str:
        word = "Passed" if self.passed else "FAILED" if self.complete else "UNFINISHED"
        counts = (
            f"{self.count(status)} {status.lower()}" for status in ("ok", "FAILED", "skipped")
        )
        return f"{word}: {', '.join(counts)}."

    def markdown(self) -> str:
        blocks = ["# gpu-check", f"**{self.verdict}**"]
        blocks += [f"> **{warning}**" for warning in self.warnings]
        blocks.append("\n".join(f"- {key}: {value}" for key, value in self.facts.items()))
        for section, results in self.sections:
            remarks = "\n".join(line for result in results for line in remarks_on(result))
            blocks += [f"## {section.title}", section.explanation, table_of(results), remarks]
        return "\n\n".join(filter(None, blocks)) + "\n"

    def write(self, folder: Path) -> None:
        (folder / "gpu-check.md").write_text(self.markdown(), encoding="utf-8")
        sections = {section.key: list(map(as_json, results)) for section, results in self.sections}
        whole = {"passed": self.passed, "complete": self.complete, "warnings": self.warnings}
        trainers.write_json(
            folder / "gpu-check.json", whole | {"facts": self.facts, "sections": sections}
        )
