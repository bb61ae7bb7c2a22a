"""What the checks of one model have shown, remembered for later processes."""

from collections.abc import Mapping
from typing import Any

from armnn.backend import describe_cpu
from armnn.ir.plan import Exclusion, Plan, Step
from armnn.plugins.digests import digest_json, recall, remember

_TOPIC = "checks"  # the folder among the loader's, and the entry among a saved network's notes


def step_key(plan: Plan, step: Step, defaults: str) -> str:
    """Return a name for a step of a model, in the very form in which it is loaded.

    `defaults` is the digest of its backend's default options.
    """
    tensors = [[tensor and tensor.name for tensor in each] for each in (step.inputs, step.outputs)]
    form = [step.backend, plan.targets[step.backend], defaults, step.compiled is not None]
    # A portable part has one target everywhere, but meets other kernels on another CPU.
    return digest_json([*form, describe_cpu(), step.label, tensors])


class Ledger:
    """Without a `key`, nothing is remembered."""

    def __init__(self, key: str | None = None) -> None:
        self.shapes: dict[str, list[Any]] = {}  # by step, the input shapes of each passed check
        self.closed: set[str] = set()  # the steps that cannot be checked, or not in time
        self.moves: dict[Exclusion, str | None] = {}  # each with its backend's target at the time
        self.warnings: dict[str, None] = {}
        self._key = key and digest_json([key, describe_cpu()])
        self._dropped: set[Exclusion] = set()
        self._read()

    def drop(self, move: Exclusion) -> None:
        del self.moves[move]
        self._dropped.add(move)

    def save(self) -> None:
        if self._key:
            self._read()  # another process may have learned more meanwhile
            moves = [[*move[:3], target] for move, target in self.moves.items()]
            content = {**self._passed(), "moves": moves, "warnings": list(self.warnings)}
            remember(_TOPIC, self._key, content)

    def add_notes_of(self, plan: Plan) -> None:
        """Take over the checks that a saved network has passed."""
        if _TOPIC in plan.notes:
            self._merge(plan.notes[_TOPIC])

    def noted_in(self, plan: Plan) -> Plan:
        """Return the plan with these checks in its notes, which are saved with it."""
        shapes = {  # `verify=N` may have checked one shape several times
            key: [each for index, each in enumerate(passed) if each not in passed[:index]]
            for key, passed in self.shapes.items()
        }
        return plan._replace(notes={**plan.notes, _TOPIC: {**self._passed(), "shapes": shapes}})

    def _passed(self) -> dict[str, Any]:
        return {"shapes": dict(self.shapes), "closed": sorted(self.closed)}

    def _read(self) -> None:
        if self._key and (content := recall(_TOPIC, self._key)):
            self._merge(content)
            self.warnings |= dict.fromkeys(content["warnings"])
            for backend, reason, layers, target in content["moves"]:
                if (move := Exclusion(backend, reason, tuple(layers))) not in self._dropped:
                    self.moves[move] = target

    def _merge(self, content: Mapping[str, Any]) -> None:
        self.closed.update(content["closed"])
        for key, theirs in content["shapes"].items():
            ours = self.shapes.get(key, [])
            self.shapes[key] = max(
                ours + [each for each in theirs if each not in ours], theirs, key=len
            )
