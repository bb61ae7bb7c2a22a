"""Compares CpuRef with unoptimized ONNX Runtime on a model of one layer."""

import numpy as np
import onnx
from onnx import helper

import armnn
from tests.support.node_suite import find_difference
from tests.support.oracle import open_oracle


def declare(name, value):
    if isinstance(value, dict):
        key, item = (declare("", np.array(side)).type for side in next(iter(value.items())))
        return helper.make_value_info(
            name, helper.make_map_type_proto(key.tensor_type.elem_type, item)
        )
    if isinstance(value, list):
        element_type = helper.np_dtype_to_tensor_dtype(value[0].dtype)
        return helper.make_tensor_sequence_value_info(name, element_type, None)
    dtype = np.dtype(object) if value.dtype.kind == "U" else value.dtype
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), value.shape)


def one_layer(op, inputs, attributes, outputs=1, domain="", opset=23):
    """Return the model and its inputs by name. An input or attribute that is `None` is omitted."""
    names = ["" if value is None else f"x{index}" for index, value in enumerate(inputs)]
    while names and not names[-1]:
        names.pop()
    feed = {name: value for name, value in zip(names, inputs, strict=False) if name}
    results = [f"y{index}" for index in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, domain=domain, **attributes)],
        "layer",
        [declare(*item) for item in feed.items()],
        [helper.make_empty_tensor_value_info(name) for name in results],
    )
    opsets = [helper.make_opsetid(*item) for item in ({"": 17} | {domain: opset}).items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed


def unoptimized_outputs(model, feed):
    return list(open_oracle(model)(feed).values())


def assert_agrees(model, feed, backends="CpuRef", tolerance=1e-4):
    expected = unoptimized_outputs(model, feed)
    with armnn.Session(model, backends, strict=True) as session:
        actual = list(session.run(feed).values())
    difference = find_difference(_as_arrays(actual), _as_arrays(expected), tolerance, tolerance)
    assert difference is None, f"{difference}\n{onnx.printer.to_text(model)[:3000]}\n{feed}"


def _as_arrays(value):
    if isinstance(value, dict):
        return [np.array(column) for column in zip(*sorted(value.items()), strict=True)]
    return [_as_arrays(item) for item in value] if isinstance(value, list) else value
