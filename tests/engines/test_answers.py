"""Each list of backends gets right the models that were once got wrong."""

import pytest

import armnn
from tests.support.models import model_from
from tests.support.traps import TRAPS

LISTS = [["OpenVino", "CpuRef"], ["OnnxRuntime", "CpuRef"], ["CpuRef"]]


@pytest.mark.parametrize("backends", LISTS, ids=lambda backends: backends[0])
@pytest.mark.parametrize("name", TRAPS)
def test_the_answer_is_right(name, backends):
    trap = TRAPS[name]()
    with armnn.Session(trap.model, backends, strict=True) as session:
        trap.check(session)


def test_openvino_alone_takes_a_resize_with_an_empty_roi():
    trap = TRAPS["resize_with_an_empty_roi"]()
    with armnn.Session(trap.model, "OpenVino", strict=True) as session:
        trap.check(session)


@pytest.mark.parametrize("engine", ["OpenVino", "OnnxRuntime"])
def test_a_failed_run_on_one_thread_does_not_return_the_previous_answer(engine):
    model = model_from("(float[N] a, float[K] b) => (float[?] y) { y = Add(a, b) }")
    with armnn.Session(model, [engine, "CpuRef"], options={engine: {"threads": 1}}) as session:
        assert session.run({"a": [4] * 4, "b": [1] * 4})["y"].tolist() == [5] * 4
        with pytest.raises(armnn.ExecutionError):
            session.run({"a": [9] * 5, "b": [1] * 4})
