"""The page of `armnn explain --html`: one file that loads nothing."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from armnn.ir.plan import CORE, Placement
from armnn.plugins.registry import CPU_REF
from armnn.runtime import ProfileEvent
from armnn.tools.cli.explanation import NO_BACKEND, Explanation
from armnn.tools.cli.pictures import Section, divide_into_sections, lay_out_flow
from armnn.tools.cli.terminal import format_milliseconds, printable
from armnn.tools.cli.timings import format_duration
from armnn.tools.tuning.candidates import Trial

_PALETTE_SIZE = 6  # the classes c0 to c5 of the style sheet


def render_page(explanation: Explanation, trials: Sequence[Trial] = ()) -> str:
    """Return the HTML. Names are escaped by Jinja, or reach the script as JSON."""
    environment = Environment(
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": "{:,}".format,
        "percent": "{:.1%}".format,
        "duration": format_duration,
        "milliseconds": format_milliseconds,
    }
    script = _read("explain.js")
    names = [placed.layer for placed in explanation.placement]
    step_by_layer = explanation.timings.by_layer if explanation.timings else {}
    sections = divide_into_sections(list(map(_path_of, explanation.placement)))
    return environment.from_string(_read("explain.html.jinja")).render(
        explanation=explanation,
        trials=trials,
        timings=explanation.timings,
        colours=_colours(explanation),
        flow=lay_out_flow(explanation),
        sections=[(s, _time_of(s, names, step_by_layer)) for s in sections],
        step_by_layer=step_by_layer,
        positions=explanation.positions,
        layers=_describe_layers(explanation, step_by_layer),
        style=Markup(_read("explain.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _read(name: str) -> str:
    return (files("armnn.tools.cli") / "page" / name).read_text(encoding="utf-8")


def _path_of(placed: Placement) -> str:
    """Return the layer's name, under a module for each body around it."""
    bodies = (f"{layer.rpartition('/')[2]}: {body}" for layer, body in placed.within)
    return "/".join((*bodies, placed.layer))


def _colours(explanation: Explanation) -> dict[str, str]:
    """Return each backend's class. The fallback is grey, so that the others stand out."""
    others = [id for id in explanation.backends if id != CPU_REF]
    colours = {id: f"c{number % _PALETTE_SIZE}" for number, id in enumerate(others)}
    return colours | {CPU_REF: "reference", CORE: "reference", NO_BACKEND: "unplaced"}


def _time_of(
    section: Section, names: Sequence[str], step_by_layer: Mapping[str, ProfileEvent]
) -> int | None:
    """Return the section's time, unless it shares a compiled step with another section."""
    timed = [step_by_layer[names[i]] for i in section.layers if names[i] in step_by_layer]
    steps = {step.name: step for step in timed}.values()
    if sum(len(step.layers) for step in steps) != len(section.layers):
        return None
    return sum(step.duration_ns for step in steps)


def _describe_layers(
    explanation: Explanation, step_by_layer: Mapping[str, ProfileEvent]
) -> list[dict[str, Any]]:
    """Return what the script shows of each layer."""
    graph, colours = explanation.graph, _colours(explanation)
    kinds = {(t.tensor, t.destination): t.kind for t in explanation.transfers}
    model_inputs = {tensor.name for tensor in graph.inputs}
    fallbacks = {layer: each for each in explanation.fallbacks for layer in each.layers}
    layers = []
    for node, placed in zip(graph.nodes, explanation.placement, strict=True):
        reads = []
        for tensor in node.reads:
            producer = graph.producers.get(tensor.name)
            origin = "model input" if tensor.name in model_inputs else "input of a body"
            origin = "constant" if tensor.name in graph.constants else origin
            reads.append(
                {
                    "type": printable(tensor),
                    "from": graph.positions[producer] if producer else origin,
                    "transfer": kinds.get((tensor.name, placed.backend)),
                }
            )
        layer: dict[str, Any] = {
            "name": printable(placed.layer),
            "op": printable(explanation.operator_label(graph.positions[node])),
            "backend": printable(placed.backend),
            "colour": colours[placed.backend],
            "declined": [[printable(id), printable(why)] for id, why in placed.declined.items()],
            "within": [[explanation.positions[n], printable(body)] for n, body in placed.within],
            "reads": reads,
            "makes": [printable(tensor) for tensor in node.outputs if tensor],
        }
        if fallback := fallbacks.get(placed.layer):
            layer["fallback"] = printable(fallback.reason)
        if step := step_by_layer.get(placed.layer):
            shared = f" for {len(step.layers):,} layers compiled as one" * (len(step.layers) > 1)
            layer |= {"ns": step.duration_ns, "time": format_duration(step.duration_ns) + shared}
        layers.append(layer)
    return layers
