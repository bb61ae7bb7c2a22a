"""What a check found, as data and as text."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, astuple, dataclass, field

from armnn.testing.outcomes import Capability, Status

COLUMNS = ("Operator", *(status.capitalize() for status in Status))
CAPABILITY_COLUMNS = ("Takes", "Types", "Also with")

_USUAL = (Status.PASSED, Status.DECLINED, Status.WRONG, Status.SKIPPED)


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
    command: str | None = None  # the command that replays those files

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
    reasons: dict[Status, dict[str, str]] = field(default_factory=dict)  # a row's first, by column
    capabilities: set[Capability] = field(default_factory=set)
    left_out: dict[str, int] = field(default_factory=dict)  # with the cases that each did get

    @property
    def passed(self) -> bool:
        return not self.failures

    def rows(self) -> list[tuple[object, ...]]:
        """Return the table, in which the operators that were only declined share one row."""
        rows: list[tuple[object, ...]] = []
        others: list[Counter[Status]] = []
        for operator, counts in sorted(self.operators.items()):
            if counts.total() > counts[Status.DECLINED] + counts[Status.SKIPPED]:
                rows.append((operator, *(counts[status] for status in Status)))
            else:
                others.append(counts)
        if others:
            sums = (sum(counts[status] for counts in others) for status in Status)
            rows.append((f"({len(others)} others)", *sums))
        return rows

    def capability_rows(self) -> list[tuple[str, str, str]]:
        """Return what the backend ran correctly. Operators with the same types share a row."""
        rows: dict[tuple[str, str], list[str]] = {}
        for name in sorted({each.name for each in self.capabilities}):
            seen = [each for each in self.capabilities if each.name == name]
            types = ", ".join(sorted({each.dtype for each in seen}, key=_by_kind_and_width))
            features = ", ".join(sorted({feature for each in seen for feature in each.features}))
            rows.setdefault((types, features), []).append(name)
        return [(", ".join(names), *rest) for rest, names in rows.items()]

    def remarks(self) -> Iterator[str]:
        """Yield the reasons behind the last columns, what was left out, and the other notes."""
        for status, reasons in self.reasons.items():
            for reason in dict.fromkeys(reasons.values()):
                rows = ", ".join(sorted(row for row in reasons if reasons[row] == reason))
                yield f"{status.capitalize()} ({rows}): {reason}"
        if untried := [title for title, cases in self.left_out.items() if not cases]:
            yield f"The budget left out: {', '.join(untried)}."
        if cut := [f"{title} after {cases:,}" for title, cases in self.left_out.items() if cases]:
            yield f"The budget cut short the cases of: {', '.join(cut)}."
        yield from self.notes

    @property
    def verdict(self) -> str:
        shown = [status for status in Status if status in _USUAL or self.cases[status]]
        counts = ", ".join(f"{self.cases[status]:,} {status}" for status in shown)
        stated = f", with rtol={self.rtol:g} and atol={self.atol:g}" * bool(self.rtol or self.atol)
        result = "passes" if self.passed else "fails"
        result += " as far as the budget went" * bool(self.passed and self.left_out)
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
        yield from (f"Note: {note}" for note in self.remarks())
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
            "reasons": self.reasons,
            "takes": [asdict(each) for each in sorted(self.capabilities, key=astuple)],
            "left_out": self.left_out,
        }
        return json.dumps(content, indent=2)

    def to_markdown(self) -> str:
        lines = [f"# Conformance of {_escaped(self.backend)}", "", _escaped(self.verdict), ""]
        lines += _markdown_table(COLUMNS, self.rows(), "--:")
        if rows := self.capability_rows():
            lines += ["", "## What it takes", "", *_markdown_table(CAPABILITY_COLUMNS, rows, "---")]
        for failure in self.failures:
            lines += ["", f"## {_escaped(failure.title)}", "", _escaped(failure.message)]
            if failure.model:
                lines += ["", *(f"    {_printable(line)}" for line in failure.model.splitlines())]
            if failure.folder:
                lines += ["", f"Its files are in {_escaped(failure.folder)}."]
        if remarks := list(self.remarks()):
            lines += ["", "## Notes", "", *(f"- {_escaped(remark)}" for remark in remarks)]
        return "\n".join(lines)


def _by_kind_and_width(dtype: str) -> tuple[str, int, str]:
    return re.sub(r"\d.*", "", dtype), len(dtype), dtype


def _markdown_table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], alignment: str
) -> Iterator[str]:
    yield f"| {' | '.join(columns)} |"
    yield f"|---|{f'{alignment}|' * (len(columns) - 1)}"
    yield from (f"| {' | '.join(map(_escaped, row))} |" for row in rows)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _escaped(value: object) -> str:
    """Return Markdown that shows the value as it is, on one line."""
    return re.sub(r"[\\`*_\[\]<>|&#!~$@]", r"\\\g<0>", _printable(str(value)).strip())
