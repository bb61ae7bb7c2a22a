"""An `OrtValue` for a result that is still in its backend's memory."""

from typing import Any

from armnn.errors import ArmNNError
from armnn.ort.engine import api
from armnn.ort.exceptions import translate
from armnn.ort.memory import new_value
from armnn.ort.metadata import ELEMENT_TYPES, element_name
from armnn.runtime import DeviceTensor


class OrtValue(api.OrtValue):  # type: ignore[misc]  # the engine knows the class by this name
    """Goes into a later run without a transfer, unless the program has asked for its memory.

    That request makes a value of the engine, which the program may write to. From then on only
    that value counts.
    """

    _session = None

    def __init__(self, tensor: DeviceTensor, device: tuple[str, int] = ("cpu", 0)) -> None:
        self.tensor: DeviceTensor | None = tensor
        self._device, self._dtype, self._shape = device, tensor.dtype, tensor.shape

    def __getattr__(self, name: str) -> Any:
        if name not in ("_ortvalue", "_numpy_obj", "_value"):  # where the base keeps its memory
            raise AttributeError(name)
        if (tensor := self.tensor) is not None:
            try:
                self._real = new_value(tensor.numpy(), *self._device)
            except ArmNNError as error:
                raise translate(error) from error
            self.tensor = None
        return getattr(self._real, name)

    def shape(self) -> list[int]:
        return list(self._shape)

    def data_type(self) -> str:
        return f"tensor({element_name(self._dtype)})"

    def element_type(self) -> int:
        return ELEMENT_TYPES.index(self._dtype.name) + 1

    def device_name(self) -> str:
        return self._device[0]

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False


def tensor_in(value: Any) -> DeviceTensor | None:
    """Return the tensor of a value that is still in its backend's memory."""
    return value.tensor if isinstance(value, OrtValue) else None


def value_of(result: Any, device: tuple[str, int] = ("cpu", 0)) -> Any:
    return (
        OrtValue(result, device) if isinstance(result, DeviceTensor) else new_value(result, *device)
    )
