"""Runs one compiled part, and declines the runs that OpenVINO would get wrong."""

import os

import numpy as np

import armnn

from .engine import Engine, EngineError
from .executable import Executable, InputCheck
from .inference import Array, Inference
from .ranges import EXACT_INTEGERS, INT32, Range


class OpenVinoWorkload:
    """Runs a part. It refers to no layer, and only to the weights that OpenVINO reads in place."""

    def __init__(self, executable: Executable, engine: Engine) -> None:
        self._inference = Inference(executable, engine)
        self._contract = executable.contract

    def __call__(
        self, *arrays: Array, cancellation: armnn.Cancellation | None = None
    ) -> tuple[Array, ...]:
        contract = self._contract
        if contract.checks is None:
            return tuple(self._inference.run(arrays, cancellation))
        for group in contract.never_all_empty:
            if not (arrays[group[0]].size or any(arrays[index].size for index in group)):
                raise armnn.RunDeclinedError(f"{contract.checks[group[0]].name!r} is empty")
        inputs = [_checked(*pair) for pair in zip(arrays, contract.checks, strict=True)]
        if contract.takes_random_shift:
            inputs.append(np.frombuffer(os.urandom(4), np.uint16) / np.float32(2**16))
        try:
            results = self._inference.run(inputs, cancellation)
        except EngineError as error:
            if cancellation and cancellation.is_cancelled:
                raise
            # OpenVINO also fails on some valid inputs, which the next backend may run.
            raise armnn.RunDeclinedError(f"OpenVINO failed: {error}") from error
        if contract.has_check_flag and not results.pop()[0]:
            raise armnn.RunDeclinedError(
                f"the layers met an integer outside {EXACT_INTEGERS}, an index out of bounds, a "
                "negative pad, a division by 0, an empty tensor, sizes that clash or a result that "
                "is not finite"
            )
        return tuple(results)


def _checked(array: Array, check: InputCheck) -> Array:
    if check.is_bound:
        return np.asarray(array.clip(int(INT32.low), int(INT32.high)))
    if check.limits and not (limits := Range(*check.limits)).holds(array):
        raise armnn.RunDeclinedError(f"{check.name!r} holds values other than {limits}")
    return array
