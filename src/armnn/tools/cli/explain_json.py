"""The output of `armnn explain --json`."""

import json
from dataclasses import asdict
from typing import Any

from armnn.tools.cli.explanation import NO_BACKEND, Explanation
from armnn.tools.cli.timings import Timings


def render_json(explanation: Explanation) -> str:
    report = {
        "model": explanation.title,
        "backends": [asdict(share) for share in explanation.shares],
        "layers": [
            {
                "layer": placed.layer,
                "op": placed.op,
                **({"source_op": name} if (name := explanation.source_operator(index)) else {}),
                "backend": None if placed.backend == NO_BACKEND else placed.backend,
                "declined": placed.declined,
                "within": [{"layer": layer, "body": body} for layer, body in placed.within],
            }
            for index, placed in enumerate(explanation.placement)
        ],
        "refusals": [
            {"backend": backend_id, "reason": refusal.reason, "layers": refusal.count}
            for backend_id, refusals in explanation.refusals.items()
            for refusal in refusals
        ],
        "crossings": [asdict(transfer) for transfer in explanation.transfers],
        "fallbacks": [
            {"backend": f.backend, "layers": f.layers, "count": f.count, "reason": f.reason}
            for f in explanation.fallbacks
        ],
        "unchecked": [
            {"layer": explanation.placement[index].layer, "reason": reason}
            for index, reason in explanation.unchecked.items()
        ],
        "profile": explanation.timings and _describe_timings(explanation.timings),
        "notes": [*explanation.skipped, *explanation.notes],
    }
    return json.dumps(report, indent=2)


def _describe_timings(timings: Timings) -> dict[str, Any]:
    steps = [
        {
            "step": cost.label,
            "backend": cost.backend,
            "layers": cost.layers,
            "calls": len(cost.events),
            "ms": cost.duration_ns / 1e6,
        }
        for cost in timings.by_step
    ]
    return {"runs": timings.runs, "total_ms": timings.total_ns / 1e6, "steps": steps}
