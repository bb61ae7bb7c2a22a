"""Fits a model to an ONNX Runtime that is older than the onnx that wrote it."""

from collections.abc import Callable
from functools import lru_cache

import onnx

import armnn

from .errors import RefusedError
from .sessions import trial_session
from .startup import IDENTITY_MODEL

_OLDEST_IR_VERSION = 8

# For some revisions, the layers that mean the same under the definition before. Added types need
# no condition: ONNX Runtime refuses them.
_MEANS_THE_SAME: dict[tuple[str, int], Callable[[armnn.Layer], bool]] = {
    ("GatherND", 29): lambda layer: True,
    ("Gemm", 29): lambda layer: _is_matrix(layer.inputs[0]) and layer.attributes["beta"] != 0,
    ("ScatterElements", 29): lambda layer: layer.attributes["reduction"] != "mean",
    ("ScatterND", 29): lambda layer: layer.attributes["reduction"] != "mean",
}


def relabel(model: onnx.ModelProto) -> None:
    """Lower the versions that ONNX Runtime would refuse. `too_new` tells where that is safe."""
    model.ir_version = _accepted_ir_version(model.ir_version)
    for opset in model.opset_import:
        opset.version = _accepted_opset(opset.domain, opset.version)


def too_new(layer: armnn.Layer) -> str | None:
    """Return why the layer may not run under an older opset number, if it would have to."""
    accepted = _accepted_opset(layer.domain, layer.opset)
    if accepted == layer.opset:
        return None
    since = layer.since_version or layer.opset
    if since <= accepted:
        return None
    means_the_same = _MEANS_THE_SAME.get((layer.op, since))
    if since == accepted + 1 and means_the_same and means_the_same(layer):
        return None
    return (
        f"ONNX Runtime knows opsets up to {accepted}, and this {layer.op} needs opset {since}; "
        "upgrade onnxruntime, or export the model for an older opset"
    )


def _identity_model(ir_version: int = _OLDEST_IR_VERSION) -> onnx.ModelProto:
    model = onnx.load_model_from_string(IDENTITY_MODEL)
    model.ir_version = ir_version
    return model


@lru_cache(maxsize=256)
def _accepted_opset(domain: str, wanted: int) -> int:
    def with_opset(version: int) -> onnx.ModelProto:
        model = _identity_model()
        opset = model.opset_import.add(domain=domain) if domain else model.opset_import[0]
        opset.version = version
        return model

    if _loads(with_opset(wanted)):
        return wanted
    older = range(min(wanted, onnx.defs.onnx_opset_version()), 0, -1)
    return next((version for version in older if _loads(with_opset(version))), wanted)


@lru_cache
def _accepted_ir_version(wanted: int) -> int:
    versions = range(wanted, _OLDEST_IR_VERSION - 1, -1)
    return next((version for version in versions if _loads(_identity_model(version))), wanted)


def _loads(model: onnx.ModelProto) -> bool:
    try:
        trial_session(model.SerializeToString())
    except RefusedError:
        return False
    return True


def _is_matrix(tensor: armnn.TensorInfo | None) -> bool:
    return tensor is not None and tensor.shape is not None and len(tensor.shape) == 2
