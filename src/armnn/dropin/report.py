"""Adds up the counters of all processes: what ran where."""

import json
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from armnn.dropin.counting import COUNT_BYTES

_MOST_OPERATORS_NAMED = 6


class Report:
    """What the counters in a folder hold at this moment."""

    def __init__(self, folder: str) -> None:
        counts: dict[bytes, list[int]] = {}
        for path in Path(folder).glob("*"):
            with suppress(OSError, ValueError):  # a file that is being written is read next time
                content = path.read_bytes()
                json.loads(subject := content[COUNT_BYTES:])
                count = int.from_bytes(content[:COUNT_BYTES], sys.byteorder)
                counts.setdefault(subject, []).append(count)
        self.sessions: list[dict[str, Any]] = []
        self.fallbacks: list[dict[str, Any]] = []
        for subject, each in sorted(counts.items()):
            fields = json.loads(subject)
            if "reason" in fields:
                self.fallbacks.append(fields | {"count": sum(each)})
            else:
                processes = sum(map(bool, each))
                self.sessions.append(fields | {"runs": sum(each), "processes": processes})
        # A placement that was replaced before its first run says nothing.
        used = {each["model"] for each in self.sessions if each["runs"]}
        self.sessions = [
            each
            for each in self.sessions
            if each["runs"] or each["model"] not in used or (each["engine"] and each["note"])
        ]

    def to_json(self) -> str:
        return json.dumps({"sessions": self.sessions, "fallbacks": self.fallbacks}, indent=2) + "\n"

    def to_text(self) -> str:
        lines = ["What ran where:" if self.sessions else "The program opened no model."]
        for model in dict.fromkeys(each["model"] for each in self.sessions):
            for session in self.sessions:
                lines += _describe(session) if session["model"] == model else []
            for fallback in (each for each in self.fallbacks if each["model"] == model):
                times = _counted(fallback["count"], "time")
                lines.append(
                    f"  {fallback['backend']} left a step to another {times}: {fallback['reason']}"
                )
        return "".join(f"{line if line.isprintable() else repr(line)[1:-1]}\n" for line in lines)

    def print(self) -> None:
        print(self.to_text(), end="", file=sys.stderr, flush=True)


def _describe(session: dict[str, Any]) -> list[str]:
    processes = f" in {session['processes']} processes" * (session["processes"] > 1)
    lines = [f"{session['model']}: {_counted(session['runs'], 'run')}{processes}"]
    if session["engine"]:
        lines.append(f"  {session['engine']}: the whole model, in the engine's own session")
    for backend, counts in session["layers"].items():
        ops = Counter(counts)
        named = [f"{count} {op}" for op, count in ops.most_common(_MOST_OPERATORS_NAMED)]
        named += ["..."] * (len(ops) > len(named))
        lines.append(f"  {backend}: {_counted(ops.total(), 'layer')} ({', '.join(named)})")
    return lines + [f"  {session['note']}"] * bool(session["note"])


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
