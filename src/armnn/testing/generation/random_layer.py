"""A generated layer as a few numbers, which any process can turn into the same model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from armnn.ir.graph import Array
from armnn.ir.protobuf.schemas import BASELINE_OPSET
from armnn.testing.cases import Case
from armnn.testing.generation.chains import write_chain
from armnn.testing.generation.draw import SPECIAL_CASES
from armnn.testing.generation.recipes import RECIPES, all_dtypes_of, dtypes_of, opsets_of
from armnn.testing.generation.shrinking import shrink_choices
from armnn.testing.generation.sketch import Sketch

_SIZES_TRIED = 3


@dataclass(frozen=True)
class RandomLayer:
    """One layer of `op`, or if that is `None`, a few layers mostly of the `favoured` operators."""

    op: str | None
    seed: int
    number: int
    favoured: tuple[str, ...] = ()
    avoided: frozenset[str] = frozenset()
    recent: bool = False  # in no opset that needs converting, which is slow
    opset: int | None = None  # by default, any
    huge: bool = False
    special: bool = False  # with 0, negatives, infinities and NaN, whatever the operator's domain
    usual_dtype: int = 0  # as an index into the operator's types
    choices: tuple[int, ...] | None = None  # replace the random ones, once it is shrunk

    @property
    def name(self) -> str:
        return f"generated_{self.op or 'chain'}_{self.number}"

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
        draw.special_case = self.number % SPECIAL_CASES if self.special else None
        if self.op is None:
            write_chain(draw, self.favoured, self.avoided)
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
        is_usual = self.special or self.number % 2 == 0
        return self.usual_dtype if is_usual else self.number % self.one_round // 2

    def shrink(self, still_fails: Callable[[Self], bool]) -> Self:
        choices = shrink_choices(
            self.sketch, self.choices, lambda choices: still_fails(replace(self, choices=choices))
        )
        return replace(self, choices=choices)
