"""What ran where, for printing when the program ends."""

import sys
from collections import Counter
from dataclasses import dataclass
from typing import Any

_MOST_OPERATORS_NAMED = 6


@dataclass
class Usage:
    """One `InferenceSession`. It does not keep the session alive."""

    model: str
    runs: int = 0
    placement: tuple[Any, ...] | None = None  # `None` if the engine alone ran it
    fallbacks: tuple[Any, ...] = ()

    def lines(self) -> list[str]:
        lines = [f"{self.model}: {_counted(self.runs, 'run')}"]
        if self.placement is None:
            return [*lines, "  ONNX Runtime alone: the whole model, which armnn-core cannot load"]
        ops_by_backend: dict[str, Counter[str]] = {}
        for placed in self.placement:
            ops_by_backend.setdefault(placed.backend, Counter())[placed.op] += 1
        for backend, ops in ops_by_backend.items():
            named = [f"{count} {op}" for op, count in ops.most_common(_MOST_OPERATORS_NAMED)]
            named += ["..."] * (len(ops) > len(named))
            lines.append(f"  {backend}: {_counted(ops.total(), 'layer')} ({', '.join(named)})")
        for fallback in self.fallbacks:
            times = _counted(fallback.count, "time")
            lines.append(f"  {fallback.backend} left a step to another {times}: {fallback.reason}")
        return lines


usages: list[Usage] | None = None
"""Kept only while a report is wanted."""


def print_report() -> None:
    lines = [line for usage in usages or () for line in usage.lines()]
    for line in ["What ran where:", *lines] if lines else ["No InferenceSession was made."]:
        print(line if line.isprintable() else repr(line)[1:-1], file=sys.stderr)


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
