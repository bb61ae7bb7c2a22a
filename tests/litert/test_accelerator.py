"""The accelerator that `armnn new` generates runs an int8 .tflite model as it is."""

import numpy as np
import pytest

import armnn
from tests.litert.building import classifier, run_on_litert
from tests.litert.real_models import find_model, inputs_for
from tests.template.test_accelerator_kind import package, registry, source  # noqa: F401


@pytest.mark.parametrize("name", ["small", pytest.param("mobilenet_v2", marks=pytest.mark.slow)])
def test_the_convolutions_run_in_one_part(name, registry, warnings_logged):  # noqa: F811
    model = (
        classifier(quantized=True) if name == "small" else find_model("mobilenet_v2_1.0_224_ptq")
    )
    if model is None:
        pytest.skip("TFLITE_MODELS names no folder with the int8 MobileNetV2")
    inputs = inputs_for(model)
    with armnn.Session(model, ["Int8Npu", "LiteRt", "CpuRef"], registry=registry) as session:
        (scores,) = session.run(dict(zip(session.inputs, inputs, strict=True))).values()
        assert {p.backend for p in session.placement if p.op == "Conv"} == {"Int8Npu"}
        assert len(session.transfers) <= 4
    (expected,) = run_on_litert(model, inputs)
    assert scores.argmax() == expected.argmax()
    assert np.abs(np.float64(scores) - expected).mean() < 1
    assert warnings_logged() == []
