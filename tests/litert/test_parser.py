"""What the parser makes of whole models. test_operators.py covers each operator alone."""

import struct

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

import armnn
from armnn_backend_litert import parser
from armnn_backend_litert.models import initial_state, signatures, with_signature
from tests.litert.building import (
    File,
    classifier,
    convolution,
    random_values,
    run_on_litert,
)
from tests.support.models import new_backend, registry_with

EACH_BACKEND = pytest.mark.parametrize("backend", ["LiteRt", "CpuRef"])
RANDOM = np.random.default_rng(0)


def run(model, backends, *inputs, **keywords):
    with armnn.Session(model, backends, verify=False, **keywords) as session:
        return list(session.run(dict(zip(session.inputs, inputs, strict=True))).values())


def assert_as_on_litert(model, backends, *inputs, atol=1e-5, **keywords):
    expected = run_on_litert(model, inputs)
    for actual, wanted in zip(run(model, backends, *inputs, **keywords), expected, strict=True):
        np.testing.assert_allclose(
            actual, wanted, atol=0 if backends == "LiteRt" else atol, strict=True
        )


def layers_of(model):
    class Support:
        def is_layer_supported(self, layer):
            found.append(layer)
            return armnn.Support.no("it only looks")

    found, backend = [], new_backend(get_layer_support=lambda self: Support())
    armnn.optimize(armnn.load_model(model), [backend.id, "CpuRef"], registry=registry_with(backend))
    return found


def test_inputs_and_outputs_are_as_in_the_file():
    model = armnn.load_model(classifier(quantized=True, batch=None))
    assert model.format == "TfLite"
    assert {name: str(tensor) for name, tensor in (model.inputs | model.outputs).items()} == {
        "image": "int8 [batch, 12, 12, 3] (scale 0.03, zero point -5)",
        "scores": "int8 [?, 4] (scale 0.00390625, zero point -128)",
    }


@EACH_BACKEND
def test_names_may_repeat_and_an_output_may_be_an_input(backend):
    graph = File().main
    a, b = (graph.input("float32", [2], name=name) for name in ("x", "x"))
    total = graph.add("ADD", [a, b], [graph.tensor(name="x")], ("Add", {}))
    model = graph.returns(total, b, total)
    assert list(armnn.load_model(model).outputs) == ["x_3", "x_4", "x_5"]
    assert_as_on_litert(model, backend, np.float32([1, 2]), np.float32([10, 20]))


def test_the_layout_is_changed_once_and_each_operator_is_a_quantized_group():
    layers = layers_of(classifier(quantized=True))
    assert [layer.op for layer in layers].count("Transpose") == 1
    groups = [group for group in map(armnn.quantized_group, layers) if group]
    assert [group.layer.op for group in groups] == [
        *("Conv", "Conv", "Add", "Conv", "GlobalAveragePool", "Flatten", "Gemm", "Sigmoid")
    ]
    x, weights, _ = groups[0].inputs
    assert (x.tensor.dtype, x.zero_point, weights.values.dtype, weights.axis) == (
        "uint8",
        123,
        "int8",
        0,
    )
    assert (groups[0].outputs[0].low, groups[0].layer.source.operator) == (123, "CONV_2D")


def dense_model(make_weights, depth=32):
    """A dense layer and a sigmoid, so that the weights are also needed by a part of the model."""
    graph = File().main
    x = graph.input("float32", [2, depth])
    y = graph.add("FULLY_CONNECTED", [x, make_weights(graph), None], None, ("FullyConnected", {}))
    return graph.returns(graph.add("LOGISTIC", [y]))


def float16_weights(graph):
    packed = graph.constant(random_values(RANDOM, "float16", (8, 32)))
    return graph.add("DEQUANTIZE", [packed], [graph.tensor(shape=(8, 32))])


def dequantized_weights(graph):
    packed = graph.constant(random_values(RANDOM, "int8", (8, 32)), (0.01, 3))
    return graph.add("DEQUANTIZE", [packed], [graph.tensor(shape=(8, 32))])


def sparse_weights(graph):
    """Blocks of 1 x 4 in compressed rows, with float16 values."""
    columns = [np.sort(RANDOM.choice(8, RANDOM.integers(4), replace=False)) for _ in range(8)]
    starts = np.cumsum([0, *map(len, columns)])
    rows = schema.DimensionMetadataT(
        schema.DimensionType.SPARSE_CSR,
        arraySegmentsType=schema.SparseIndexVector.Int32Vector,
        arraySegments=schema.Int32VectorT(starts.tolist()),
        arrayIndicesType=schema.SparseIndexVector.Uint8Vector,
        arrayIndices=schema.Uint8VectorT(np.concatenate(columns).tolist()),
    )
    levels = [schema.DimensionMetadataT(denseSize=8), rows, schema.DimensionMetadataT(denseSize=4)]
    values = random_values(RANDOM, "float16", 4 * starts[-1])
    sparse = graph.constant(
        values, shape=(8, 32), sparsity=schema.SparsityParametersT([0, 1, 2], [1], levels)
    )
    dense = graph.add("DENSIFY", [sparse], [graph.tensor("float16", (8, 32))])
    return graph.add("DEQUANTIZE", [dense], [graph.tensor(shape=(8, 32))])


def int4_weights(graph):
    scales = RANDOM.uniform(0.01, 0.03, 8)
    return graph.constant(random_values(RANDOM, "uint8", 128), (scales, 0), "int4", (8, 32))


def blockwise_weights(graph):
    scales = graph.constant(np.float16(RANDOM.uniform(0.01, 0.03, (8, 2))))
    weights = graph.constant(random_values(RANDOM, "uint8", 256), dtype="int4", shape=(8, 64))
    graph.entry.tensors[weights].quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(scales, -1, 32),
    )
    return weights


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(
    "weights",
    [float16_weights, dequantized_weights, sparse_weights, int4_weights, blockwise_weights],
)
def test_packed_weights(weights, is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr(parser, "_MOST_BYTES_TO_FOLD", 0)
    depth = 64 if weights is blockwise_weights else 32
    model, x = dense_model(weights, depth), random_values(RANDOM, "float32", (2, depth))
    is_hybrid = weights in (int4_weights, blockwise_weights)
    assert_as_on_litert(model, "LiteRt", x)
    assert_as_on_litert(model, "CpuRef", x, atol=0.01 if is_hybrid else 1e-5)
    sigmoid = layers_of(model)[-1].name
    assert_as_on_litert(model, ["LiteRt", "CpuRef"], x, hints={sigmoid: "CpuRef"})
    stays_quantized = is_large and (is_hybrid or weights is dequantized_weights)
    assert any(layer.op == "DequantizeLinear" for layer in layers_of(model)) == stays_quantized


@EACH_BACKEND
def test_the_transposed_convolution_of_mediapipe(backend):
    graph = File().main
    constants = [graph.constant(random_values(RANDOM, "float32", s)) for s in ((2, 2, 2, 3), 2)]
    inputs, y = [graph.input("float32", (1, 4, 4, 3)), *constants], graph.tensor(shape=(1, 8, 8, 2))
    options = list(struct.pack("<3i", 1, 2, 2))
    model = graph.returns(
        graph.add("Convolution2DTransposeBias", inputs, [y], customOptions=options)
    )
    assert_as_on_litert(model, backend, random_values(RANDOM, "float32", (1, 4, 4, 3)))


def branching_model():
    """The branches get weights as an argument. One ignores them, and returns its other argument."""
    file = File()
    main, chosen, other = file.main, file.add_graph(), file.add_graph()
    x, weights = (chosen.input("float32", shape) for shape in ((1, 3), (3, 3)))
    y = chosen.add("FULLY_CONNECTED", [x, weights, None], None, ("FullyConnected", {}))
    chosen.returns(chosen.add("TANH", [y], [chosen.tensor(shape=(1, 3))]))
    x, _ = (other.input("float32", shape) for shape in ((1, 3), (3, 3)))
    other.returns(x)
    inputs = [main.input("bool"), main.input("float32", (1, 3))]
    inputs.append(main.constant(random_values(RANDOM, "float32", (3, 3))))
    options = "If", {"thenSubgraphIndex": 1, "elseSubgraphIndex": 2}
    y = main.add("IF", inputs, [main.tensor(shape=(1, 3))], options)
    return main.returns(main.add("NEG", [y]))


def looping_model():
    """Appends the tanh of a vector to it, until a counter reaches the first input."""
    file = File()
    main, condition, body = file.main, file.add_graph(), file.add_graph()
    types = ("int32", ()), ("int32", ()), ("float32", (None,))
    count, limit, _ = (condition.input(*each) for each in types)
    condition.returns(condition.add("LESS", [count, limit], [condition.tensor("bool")]))
    count, limit, x = (body.input(*each) for each in types)
    count = body.add("ADD", [count, body.constant(1)], [body.tensor("int32")], ("Add", {}))
    longer = body.tensor(*types[2])
    body.add("CONCATENATION", [x, body.add("TANH", [x])], [longer], ("Concatenation", {}))
    body.returns(count, limit, longer)
    inputs = [main.constant(0), main.input("int32"), main.input("float32", (2,))]
    outputs = [main.tensor(*each) for each in types]
    main.add("WHILE", inputs, outputs, ("While", {"condSubgraphIndex": 1, "bodySubgraphIndex": 2}))
    return main.returns(main.add("NEG", [outputs[2]]))


@pytest.mark.parametrize("backends", ["LiteRt", "CpuRef", "OnnxRuntime,CpuRef", "inside", "around"])
def test_control_flow(backends, with_kernel):
    """A Python kernel may take a layer inside a body, or leave the whole `IF` to a part."""
    calls = None
    if backends in ("inside", "around"):
        python, calls = with_kernel(
            *{"inside": ("Tanh", np.tanh), "around": ("Neg", np.negative)}[backends]
        )
        backends = [python, "LiteRt", "CpuRef"]
    for is_chosen in (True, False):
        assert_as_on_litert(
            branching_model(), backends, np.array(is_chosen), np.float32([[1, 2, -1]])
        )
    for rounds in (0, 3):
        assert_as_on_litert(
            looping_model(), backends, np.array(rounds, np.int32), np.float32([1, 2])
        )
    assert calls != []


@EACH_BACKEND
def test_a_composite_is_its_decomposition(backend):
    file = File()
    main, inner = file.main, file.add_graph()
    x = inner.input("float32", [3])
    inner.returns(inner.add("MUL", [x, inner.add("LOGISTIC", [x])], None, ("Mul", {})))
    options = (
        "StableHLOComposite",
        {"name": "swish", "decompositionSubgraphIndex": 1, "compositeAttributes": [0]},
    )
    y = main.add("STABLEHLO_COMPOSITE", [main.input("float32", [3])], None, options)
    assert_as_on_litert(main.returns(y), backend, np.float32([-1, 0, 2]))


def add_counter(graph, initial_values=None):
    """Add a variable that sums the inputs, and return its value from before this run."""
    options = "VarHandle", {"sharedName": "total"}
    handle = graph.add("VAR_HANDLE", [], [graph.tensor("resource")], options)
    if initial_values is not None:
        return graph.add("ASSIGN_VARIABLE", [handle, graph.constant(initial_values)], [])
    before = graph.add("READ_VARIABLE", [handle], [graph.tensor(shape=[2], name="before")])
    after = graph.add(
        "ADD",
        [before, graph.input("float32", [2], name="x")],
        [graph.tensor(shape=[2])],
        ("Add", {}),
    )
    graph.add("ASSIGN_VARIABLE", [handle, after], [])
    return before


def counting_model(is_nested=False):
    file = File()
    main, once = file.main, file.add_graph()
    add_counter(once, np.float32([100, 200]))
    main.add("CALL_ONCE", [], [], ("CallOnce", {"initSubgraphIndex": 1}))
    if not is_nested:
        return main.returns(add_counter(main))
    inner = file.add_graph()
    inner.returns(add_counter(inner))
    inputs = [main.constant(np.array(True)), main.input("float32", [2], name="x")]
    options = "If", {"thenSubgraphIndex": 2, "elseSubgraphIndex": 2}
    return main.returns(main.add("IF", inputs, [main.tensor(shape=[2], name="before")], options))


@EACH_BACKEND
def test_variables_become_inputs_and_outputs(backend):
    model, x = counting_model(), np.float32([1, 2])
    state = initial_state(model)
    with armnn.Session(model, backend) as session:
        assert (list(session.inputs), list(session.outputs)) == (
            ["x", "total"],
            ["before", "total.next"],
        )
        for _ in range(3):
            outputs = session.run({"x": x} | state)
            state = {"total": outputs["total.next"]}
    assert (
        outputs["before"].tolist() == run_on_litert(model, [x], [x], [x])[0].tolist() == [102, 204]
    )


def test_a_variable_inside_a_body_stays_in_litert(warnings_logged):
    with armnn.Session(counting_model(is_nested=True)) as session:
        results = [session.run({"x": np.float32([1, 2])})["before"].tolist() for _ in range(6)]
        assert [(placed.op, placed.backend) for placed in session.placement] == [
            ("MODEL", "LiteRt")
        ]
    assert results == [[100 + run, 200 + 2 * run] for run in range(6)]
    assert warnings_logged() == []


def model_with_signatures():
    file = File()
    for key, graph in (("SUB", file.main), ("DIV", file.add_graph())):
        b, a = (graph.input("float32", [2]) for _ in range(2))
        model = graph.returns(graph.add(key, [a, b], options=(key.title(), {})))
        file.add_signature(key.lower(), graph, {"a": a, "b": b}, {"result": graph.entry.outputs[0]})
    return model and file.to_bytes()


@EACH_BACKEND
def test_signatures(backend):
    model = model_with_signatures()
    assert signatures(model) == ["sub", "div"]
    for key, expected in (("sub", [4, 9]), ("div", [3, 4])):
        with armnn.Session(with_signature(model, key), backend) as session:
            outputs = session.run({"a": np.float32([6, 12]), "b": np.float32([2, 3])})
        assert outputs["result"].tolist() == expected
    with pytest.raises(armnn.InvalidArgumentError, match="Its signatures are: sub, div"):
        with_signature(model, "mul")


def custom_model(options=b""):
    graph = File().main
    x = graph.add(
        "QUANTIZE", [graph.input("float32", [1, 2, 2, 1])], [graph.tensor("int8", q=(0.5, 1))]
    )
    y = graph.tensor("float32", [1, 2, 2, 1])
    return graph.returns(
        graph.add("NEG", [graph.add("Scale", [x], [y], customOptions=list(options))])
    )


def test_an_author_s_kernel_takes_a_custom_operator(with_kernel):
    def scale(x, *, gain, unit, input_scales, input_zero_points):
        assert (x.dtype, x.shape, unit) == (np.int8, (1, 2, 2, 1), "volt")
        return np.float32((x - input_zero_points[0]) * input_scales[0] * gain)

    python, _ = with_kernel("Scale", scale, domain="tflite")
    model = custom_model(flexbuffers.Dumps({"gain": 10.0, "unit": "volt"}))
    (y,) = run(model, [python, "LiteRt"], np.float32([1, 2, 3, 4]).reshape(1, 2, 2, 1))
    assert y.ravel().tolist() == [-10, -20, -30, -40]


def test_custom_options_that_are_no_map_stay_bytes(with_kernel):
    def scale(x, *, custom_options, **quantization):
        return np.float32(
            x * custom_options.encode(errors="surrogateescape")[0] * 0 + len(custom_options)
        )

    python, _ = with_kernel("Scale", scale, domain="tflite")
    (y,) = run(
        custom_model(b"\x01\xff\x00"), [python, "LiteRt"], np.zeros((1, 2, 2, 1), np.float32)
    )
    assert y.ravel().tolist() == [-3] * 4


def test_with_open_sizes_too_litert_leaves_an_operator_that_it_lacks_to_the_next(with_kernel):
    graph, options = File().main, list(flexbuffers.Dumps({"name": "n", "inputs": 2}))
    y = graph.tensor("float32", [None])
    graph.add("Repeat", [graph.input("float32", [None])], [y], customOptions=options)

    def repeat(x, **attributes):
        assert attributes == {"name": "n", "inputs": 2}
        return np.repeat(x, 2)

    python, _ = with_kernel("Repeat", repeat, domain="tflite")
    (result,) = run(graph.returns(y), ["LiteRt", python], np.float32([1, 2]))
    assert result.tolist() == [1, 1, 2, 2]


def test_the_scratch_memory_of_a_custom_operator_is_an_omitted_input(with_kernel):
    graph = File().main
    inputs = [graph.tensor("uint8", [64]), graph.input("float32", [2])]
    python, _ = with_kernel("npu", lambda scratch, x: x + (scratch is None), domain="tflite")
    (y,) = run(graph.returns(graph.add("npu", inputs)), python, np.float32([1, 2]))
    assert y.tolist() == [2, 3]


def test_litert_takes_an_operator_without_an_onnx_form(warnings_logged):
    graph = File().main
    x, parts = graph.input("float32", [2, 8]), graph.constant([2, 8])
    spectrum = graph.add("RFFT2D", [x, parts], [graph.tensor("complex64", [2, 5])])
    size = graph.add("COMPLEX_ABS", [spectrum], [graph.tensor(shape=[2, 5])])
    model, x = graph.returns(graph.add("SQRT", [size])), random_values(RANDOM, "float32", (2, 8))
    with armnn.Session(model, ["CpuRef", "LiteRt"]) as session:
        (y,) = session.run(dict.fromkeys(session.inputs, x)).values()
        assert [placed.backend for placed in session.placement] == ["LiteRt", "LiteRt", "CpuRef"]
    np.testing.assert_allclose(y, np.abs(np.fft.rfft2(x)) ** 0.5, rtol=1e-5)
    assert warnings_logged() == []


@EACH_BACKEND
def test_strings(backend):
    graph = File().main
    inputs = [graph.input("string", [3]), graph.constant([2, 0])]
    model = graph.returns(graph.add("GATHER", inputs, [graph.tensor("string")], ("Gather", {})))
    (y,) = run(model, backend, np.array(["a", "b", "größer"], object))
    assert y.tolist() == ["größer", "a"]


def test_sizes_that_are_computed_at_run_time():
    """Keras writes a reshape with an open batch so, and stores placeholders for the sizes."""
    graph = File().main
    x = graph.input("float32", (None, 4, 3))
    shape = graph.add("SHAPE", [x], [graph.tensor("int32", [3])], ("Shape", {"outType": 2}))
    bounds = map(graph.constant, ([0], [1], [1]))
    batch = graph.add(
        "STRIDED_SLICE",
        [shape, *bounds],
        [graph.tensor("int32")],
        ("StridedSlice", {"shrinkAxisMask": 1}),
    )
    sizes = graph.add(
        "PACK",
        [batch, *map(graph.constant, (2, 2, 3))],
        [graph.tensor("int32", [4])],
        ("Pack", {"valuesCount": 4}),
    )
    image = graph.add("RESHAPE", [x, sizes], [graph.tensor(shape=(None, 2, 2, 3))])
    model = graph.returns(convolution(graph, image, RANDOM, (3, 2), stride=2))
    x = random_values(RANDOM, "float32", (5, 4, 3))
    for backends in ("LiteRt", "CpuRef", "OnnxRuntime,CpuRef"):
        assert_as_on_litert(model, backends, x)
        assert_as_on_litert(model, backends, x, dims={"batch": 5})
