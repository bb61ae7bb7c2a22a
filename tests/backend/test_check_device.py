"""`check_device()` is called to load a network, and never just to compile one."""

import numpy as np
import pytest

import armnn
from tests.support.models import floats, model_from, registry_with

MODEL = model_from("(float[2] x) => (float[2] y) { y = Neg(x) }")


class Unplugged(armnn.CompilerBackend):
    id = "Unplugged"
    default_options = {"error": armnn.BackendUnavailableError}  # noqa: RUF012

    def check_device(self):
        raise self.options["error"]("no card in the slot")

    def create_memory_manager(self):
        raise AssertionError("the device is used before it is checked")

    def get_target(self):
        return "1"

    def compile(self, part):
        return b"code"

    def load(self, compiled):
        return np.negative


armnn.operation("Neg", target="Unplugged")(np.negative)


@pytest.mark.parametrize(
    "keywords", [{}, {"options": {"Unplugged": {"error": OSError}}}, {"workers": ["Unplugged"]}]
)
def test_without_its_device_a_backend_is_skipped(keywords, caplog):
    listed, registry = ["Unplugged", "CpuRef"], registry_with(Unplugged)
    with armnn.Session(MODEL, listed, registry=registry, **keywords) as session:
        assert session.run({"x": floats(1, 2)})["y"].tolist() == [-1, -2]
        assert session.placement[0].backend == "CpuRef"
    assert "no card in the slot" in caplog.text


def test_it_still_compiles(tmp_path):
    registry, path = registry_with(Unplugged), tmp_path / "model.armnn"
    network = armnn.optimize(armnn.load_model(MODEL), "Unplugged", registry=registry)
    network.save(path)
    assert network.placement[0].backend == "Unplugged"
    with pytest.raises(armnn.BackendUnavailableError, match="no card in the slot"):
        armnn.Session(path, registry=registry, strict=True)
