"""Tells a wrong result from one that rounding errors alone could have caused.

A graph may magnify them: it divides by a difference, or rounds a number that is next to a tie. No
fixed tolerance is both tight and fair then. So the reference runs the graph again with noise of
the size of a rounding error behind each layer, and each element may be off by a few times as much
as it moves by that.
"""

import random
from collections.abc import Callable, Iterable, Mapping, MutableSequence
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import TensorProto, helper, numpy_helper

from armnn.ir.graph import Array
from armnn.reference.comparison.tolerance import APPROXIMATED, EXACT, Tolerance

Values = Mapping[str, Any]

_FLOAT32_NOISE = 2.0**-21  # four steps of float32 at 1
_SHARE_OF_STATED_TOLERANCE = 1 / 8
_SEED = "noise_seed"
_NOISY_RUNS = 24
_MARGIN = 3
_WITHOUT_NOISE = EXACT | {"Cast", "Constant", "Dropout", "If", "Loop", "Range", "Scan", "ScatterND"}
# These are exact down to the smallest results, which a logarithm behind them needs.
_ABSOLUTE_NOISE = APPROXIMATED - {"Exp", "Softplus", "Softmax"} | {"LogSoftmax"}
_LONG_SUMS = frozenset({"ReduceL1", "ReduceL2", "ReduceMean", "ReduceSum", "ReduceSumSquare"})
_TERMS_OF_A_SHORT_SUM = 64  # its error is within the noise of any layer
_DIVIDING = frozenset({"Div", "Pow", "Reciprocal"})
# These subtract inside, so that their error follows the size of their input.
_NOISY_INPUT = frozenset(
    """AveragePool BatchNormalization Conv ConvTranspose CumSum Einsum Gemm GlobalAveragePool
    GroupNormalization InstanceNormalization LayerNormalization MatMul Mean QuantizeLinear
    ReduceMean ReduceSum Resize Sum""".split()  # noqa: SIM905
)


def add_noise(model: onnx.ModelProto, least: Tolerance) -> onnx.ModelProto:
    """Return a model whose float32 layers round anew in each run. All their values are outputs.

    `least` is the tolerance of a device that computes with fewer bits.
    """
    noisy = onnx.shape_inference.infer_shapes(onnx.inliner.inline_local_functions(model))
    graph = noisy.graph
    _Noise(max(_FLOAT32_NOISE, least.rtol * _SHARE_OF_STATED_TOLERANCE)).add_to(graph, set())
    made = {name for node in graph.node for name in node.output}
    graph.output.extend(value for value in graph.value_info if value.name in made)
    graph.input.append(helper.make_tensor_value_info(_SEED, TensorProto.FLOAT, []))
    del graph.value_info[:]
    return noisy


class _Noise:
    def __init__(self, noise: float) -> None:
        self._noise = noise
        self._numbers = count()
        self._random = random.Random(0)

    def add_to(self, graph: onnx.GraphProto, floats: set[str]) -> None:
        values = (*graph.input, *graph.value_info, *graph.output)
        floats = floats | {
            v.name for v in values if v.type.tensor_type.elem_type == TensorProto.FLOAT
        }
        nodes: list[onnx.NodeProto] = []
        for node in graph.node:
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    self.add_to(attribute.g, floats)
            if node.op_type in _NOISY_INPUT and node.input[0] in floats:
                exact, node.input[0] = node.input[0], self._name()
                self._shake(nodes, exact, node.input[0], "")
            nodes.append(node)
            for index, name in enumerate(node.output):
                if name in floats and node.op_type not in _WITHOUT_NOISE:
                    node.output[index] = self._name()
                    terms = node.input[0] if node.op_type in _LONG_SUMS else None
                    self._shake(nodes, node.output[index], name, node.op_type, terms)
        copied = onnx.GraphProto(node=nodes)
        del graph.node[:]
        graph.node.extend(copied.node)

    def _name(self) -> str:
        return f"noise_{next(self._numbers)}"

    def _shake(
        self,
        nodes: MutableSequence[onnx.NodeProto],
        exact: str,
        shaken: str,
        op: str,
        terms: str | None = None,
    ) -> None:
        def add(op_type: str, *inputs: str, **attributes: Any) -> str:
            nodes.append(helper.make_node(op_type, inputs, [self._name()], **attributes))
            return str(nodes[-1].output[0])

        def constant(value: float, dtype: type = np.float32) -> str:
            return add("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

        # A sine of each element's position, as ONNX Runtime lacks the newest random operators.
        shape = add("Cast", add("Shape", exact), to=TensorProto.FLOAT)
        shape = add("Cast", add("Max", shape, constant(1)), to=TensorProto.INT64)
        one = constant(1, np.int64)
        end = add("Add", add("ReduceProd", shape, keepdims=0), one)
        positions = add("Cast", add("Range", one, end, one), to=TensorProto.FLOAT)
        angles = add("Mul", add("Reshape", positions, shape), constant(self._random.uniform(9, 99)))
        angles, width = add("Mul", angles, _SEED), constant(self._noise)
        if terms:  # the error of a sum grows with the root of the number of its terms
            sizes = (
                add("Cast", add("Size", each), to=TensorProto.FLOAT) for each in (terms, exact)
            )
            share = add("Div", next(sizes), add("Max", next(sizes), constant(1)))
            growth = add("Sqrt", add("Div", share, constant(_TERMS_OF_A_SHORT_SUM)))
            width = add("Mul", width, add("Max", growth, constant(1)))
        result = add("Mul", exact, add("Add", add("Mul", add("Sin", angles), width), constant(1)))
        if op in _ABSOLUTE_NOISE:
            add("Add", result, add("Mul", add("Sin", add("Add", angles, angles)), width))
        elif op in _DIVIDING:  # a NaN for each infinity, whose sign is that of a zero
            add("Add", result, add("Sub", exact, exact))
        nodes[-1].output[0] = shaken


class UndefinedResultError(Exception):
    """A NaN arises inside a graph, and ONNX does not say what most layers make of one."""


class RoundingSpread:
    """How far rounding alone moves each output of one run. It is measured when first needed."""

    def __init__(
        self,
        run_noisy: Callable[[Iterable[Values]], list[Values]],
        inputs: Values,
        *,
        may_be_undefined: bool,
    ) -> None:
        """`run_noisy` runs `add_noise`'s model on each of some inputs."""
        self._run_noisy = run_noisy
        self._inputs = inputs
        self._may_be_undefined = may_be_undefined

    def without_rounding(self, name: str, actual: Any, expected: Any) -> Any:
        """Return `actual`, with the expected value wherever it is as near as the noisy ones are."""
        samples = [sample[name] for sample in self._samples]
        if not samples or not all(_is_alike(each, expected) for each in (actual, *samples)):
            return actual
        margin = _MARGIN if expected.dtype.kind == "f" else 1
        with np.errstate(invalid="ignore"):
            wanted = expected.astype(np.float64)
            spread = np.abs(np.array(samples, np.float64) - wanted).max(axis=0)
            is_near = (spread > 0) & (np.abs(actual - wanted) <= margin * spread)
        return np.where(is_near, expected, actual)

    @cached_property
    def _samples(self) -> list[Values]:
        seeds = np.random.default_rng(0).uniform(1, 2, _NOISY_RUNS).astype(np.float32)
        seeds[0] = 0  # no noise, which could hide a division by an exact zero
        samples = self._run_noisy({**self._inputs, _SEED: np.array(seed)} for seed in seeds)
        values = (value for sample in samples for value in sample.values())
        if self._may_be_undefined and any(map(_is_undefined, values)):
            raise UndefinedResultError("a NaN or an infinity arises in it")
        return samples


def _is_alike(value: object, expected: object) -> bool:
    if not isinstance(value, np.ndarray) or not isinstance(expected, np.ndarray):
        return False
    return (value.shape, value.dtype) == (
        expected.shape,
        expected.dtype,
    ) and value.dtype.kind in "biuf"


def _is_undefined(value: Array) -> bool:
    # Masks hold minus infinity on purpose.
    return value.dtype.kind == "f" and not (value < np.inf).all()
