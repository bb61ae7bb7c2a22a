"""What a check found, as data and as text."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

from armnn.testing.outcomes import Status

COLUMNS = ("Operator", *(status.capitalize() for status in Status))


@dataclass
class Failure:
    """A rule that an operator, or the backend as a whole, broke in `count` cases."""

    rule: str
    operator: str | None
    message: str
    details: str = ""
    case: str | None = None
    count: int = 1
    model: str = ""  # in ONNX's text syntax, if it is short
    folder: str | None = None  # with the files that reproduce it
    command: str | None = None  # that runs them

    @property
    def title(self) -> str:
        cases = f" ({self.case}{f' and {self.count - 1:,} more' * (self.count > 1)})"
        subject = f"{self.operator} breaks" if self.operator else "It breaks"
        return f'{subject} the rule "{self.rule}"{cases * bool(self.case)}'


@dataclass
class Report:
    backend: str
    seed: int
    rtol: float
    atol: float
    cases: Counter[Status] = field(default_factory=Counter)
    operators: dict[str, Counter[Status]] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.failures

    def rows(self) -> list[tuple[object, ...]]:
        """Return the table, in which the operators that were only declined share one row."""
        rows: list[tuple[object, ...]] = []
        others: list[Counter[Status]] = []
        for operator, counts in sorted(self.operators.items()):
            if counts[Status.PASSED] or counts[Status.WRONG]:
                rows.append((operator, *(counts[status] for status in Status)))
            else:
                others.append(counts)
        if others:
            sums = (sum(counts[status] for counts in others) for status in Status)
            rows.append((f"({len(others)} others)", *sums))
        return rows

    @property
    def verdict(self) -> str:
        counts = ", ".join(f"{self.cases[status]:,} {status}" for status in Status)
        stated = f", with rtol={self.rtol:g} and atol={self.atol:g}" * bool(self.rtol or self.atol)
        result = "passes" if self.passed else "fails"
        return f"{self.backend} {result}{stated}. Cases: {counts} (seed {self.seed})."

    def findings(self) -> Iterator[str]:
        """Yield the lines that follow the table."""
        for failure in self.failures:
            yield from ("", f"FAILED: {failure.title}:", f"  {failure.message}")
            text = f"{failure.model}\n{failure.details}".strip()
            yield from (f"    {line}" for line in text.splitlines())
            if failure.command:
                yield f"  Reproduce it with: {failure.command}"
        yield ""
        yield from (f"Note: {note}" for note in self.notes)
        yield self.verdict

    def to_json(self) -> str:
        def by_status(counts: Counter[Status]) -> dict[str, int]:
            return {status: counts[status] for status in Status}

        content = {
            "backend": self.backend,
            "passed": self.passed,
            "seed": self.seed,
            "rtol": self.rtol,
            "atol": self.atol,
            "cases": by_status(self.cases),
            "operators": {op: by_status(counts) for op, counts in sorted(self.operators.items())},
            "failures": [asdict(failure) for failure in self.failures],
            "notes": self.notes,
        }
        return json.dumps(content, indent=2)

    def to_markdown(self) -> str:
        lines = [f"# Conformance of {_escaped(self.backend)}", "", _escaped(self.verdict), ""]
        lines += [f"| {' | '.join(COLUMNS)} |", f"|---|{'--:|' * len(Status)}"]
        lines += [f"| {' | '.join(map(_escaped, row))} |" for row in self.rows()]
        for failure in self.failures:
            lines += ["", f"## {_escaped(failure.title)}", "", _escaped(failure.message)]
            if failure.model:
                lines += ["", *(f"    {_printable(line)}" for line in failure.model.splitlines())]
            if failure.folder:
                lines += ["", f"Its files are in {_escaped(failure.folder)}."]
        if self.notes:
            lines += ["", "## Notes", "", *(f"- {_escaped(note)}" for note in self.notes)]
        return "\n".join(lines)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _escaped(value: object) -> str:
    """Return Markdown that shows the value as it is, on one line."""
    return re.sub(r"[\\`*_\[\]<>|&#!~$@]", r"\\\g<0>", _printable(str(value)).strip())
