"""A generated case as a few numbers, which any process can turn into the same model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from armnn.formats.schemas import BASELINE_OPSET
from armnn.graph import Array
from armnn.testing.cases import Case
from armnn.testing.generation.recipes import RECIPES, all_dtypes_of, dtypes_of, opsets_of
from armnn.testing.generation.sketch import Sketch
from armnn.testing.generation.small_graphs import write_graph

_SIZES_TRIED = 3


@dataclass(frozen=True)
class Generated:
    """One layer of `op`, or if that is `None`, a graph mostly of the `favoured` operators."""

    op: str | None
    seed: int
    number: int
    favoured: tuple[str, ...] = ()
    avoided: tuple[str, ...] = ()
    recent: bool = False  # in no opset that needs converting, which is slow
    opset: int | None = None  # by default, any
    huge: bool = False
    usual_dtype: int = 0  # as an index into the operator's types
    choices: tuple[int, ...] | None = None  # replace the random ones, once it is shrunk

    @property
    def name(self) -> str:
        return f"generated_{self.op or 'graph'}_{self.number}"

    def build(self) -> Case:
        sketch = self.sketch(self.choices)
        return Case(sketch.to_model(), sketch.inputs, name=self.name)

    def other_inputs(self) -> dict[str, Array]:
        """Return other values for the same model, in other shapes too where it allows them."""
        original = self.sketch(self.choices)
        model = original.to_model()
        for position in original.size_positions[:_SIZES_TRIED] if original.is_symbolic else ():
            choices = original.choices.copy()
            choices[position] += 1
            grown = self.sketch(choices, values_seed=1)
            grown.take_weights(original.operands)
            if grown.choices != original.choices and grown.to_model() == model:
                return grown.inputs
        return self.sketch(original.choices, values_seed=1).inputs

    def sketch(self, choices: Sequence[int] | None, values_seed: int = 0) -> Sketch:
        turn = self.number // (self.one_round if self.number % 2 else 2)
        draw = Sketch(f"{self.seed} {self.name}", turn, choices, values_seed)
        draw.is_huge = self.huge
        if self.op is None:
            write_graph(draw, self.favoured, self.avoided)
            return draw
        recipe = RECIPES[self.op]
        draw.op = self.op
        offered = [self.opset] if self.opset else opsets_of(self.op)
        dtypes = dtypes_of(self.op, offered[-1], recipe.typed_input)
        draw.dtype = draw.choice(dtypes, proposed=self.dtype_index)
        oldest = min(BASELINE_OPSET, offered[-1]) if self.recent else 0
        draw.opset = draw.choice(
            [
                opset
                for opset in offered
                if draw.dtype in dtypes_of(self.op, opset, recipe.typed_input) and opset >= oldest
            ]
        )
        recipe.write(draw)
        return draw

    @property
    def one_round(self) -> int:
        """How many cases it takes to meet each type."""
        return 2 * len(all_dtypes_of(self.op)) if self.op else 2

    @property
    def dtype_index(self) -> int:
        """Every other case has the usual type. The rest go through all types, round by round."""
        return self.number % self.one_round // 2 if self.number % 2 else self.usual_dtype


def shrink(case: Generated, still_fails: Callable[[Generated], bool]) -> Generated:
    """Return the simplest case found that still fails."""
    best = case.sketch(case.choices).choices
    tried = {tuple(best)}
    improved = True
    while improved:
        improved = False
        position = 0
        while position < len(best):
            for proposal in _simpler(best, position):
                choices = case.sketch(proposal).choices
                if (len(choices), choices) >= (len(best), best) or tuple(choices) in tried:
                    continue
                tried.add(tuple(choices))
                if still_fails(replace(case, choices=tuple(choices))):
                    best, improved = choices, True
                    break
            position += 1
    return replace(case, choices=tuple(best))


def _simpler(choices: list[int], position: int) -> Iterator[list[int]]:
    before, value, after = choices[:position], choices[position], choices[position + 1 :]
    for lower in sorted({0, 1, value // 2, value - 1}):
        if 0 <= lower < value:
            yield [*before, lower, *after]
            # A lower count, such as a rank, leaves choices over that would shift the later ones.
            yield from ([*before, lower, *after[dropped:]] for dropped in (1, 2, 3))
