"""From the user's options to ONNX Runtime's own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import onnxruntime

import armnn

CPU = "CPUExecutionProvider"
DEFAULT_OPTIONS = {"threads": 0, "providers": (CPU,), "precision": "float32", "optimization": "all"}

Providers: TypeAlias = list[tuple[str, dict[str, Any]]]

_OPTIMIZATION_LEVELS = {
    "all": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL,
    "extended": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "basic": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "none": onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
}
_SESSION_CONFIG_BY_PRECISION = {
    "float32": {
        # Two quantizations in a row round twice.
        "session.disable_double_qdq_remover": "1",
        # A MatMul with quantized weights would quantize its float input too.
        "session.qdq_matmulnbits_accuracy_level": "1",
        # Without VNNI, the quick product of uint8 and int8 saturates at 16 bits.
        "session.x64quantprecision": "1",
    },
    "reduced": {"mlas.enable_gemm_fastmath_arm64_bfloat16": "1"},
}
_PROVIDER_OPTIONS_BY_PRECISION = {
    "float32": {"CUDAExecutionProvider": {"use_tf32": "0"}},
    "reduced": {
        "CUDAExecutionProvider": {"use_tf32": "1"},
        "TensorrtExecutionProvider": {"trt_fp16_enable": "True"},
    },
}


@dataclass(frozen=True)
class Settings:
    threads: int
    providers: Providers
    optimization_level: onnxruntime.GraphOptimizationLevel
    session_config: Mapping[str, str]
    disabled_optimizers: frozenset[str]


def read_settings(options: Mapping[str, Any]) -> Settings:
    threads = options["threads"]
    if type(threads) is not int or not 0 <= threads <= 1024:
        raise _bad_option("threads", "a number from 1 to 1024, or 0 for one on each core", threads)
    precision = _read_choice(options, "precision", _SESSION_CONFIG_BY_PRECISION)
    implied = _PROVIDER_OPTIONS_BY_PRECISION[precision]
    return Settings(
        threads=threads,
        providers=[
            (name, {**implied.get(name, {}), **given})
            for name, given in _read_providers(options["providers"]).items()
        ],
        optimization_level=_OPTIMIZATION_LEVELS[
            _read_choice(options, "optimization", _OPTIMIZATION_LEVELS)
        ],
        session_config=_SESSION_CONFIG_BY_PRECISION[precision],
        # It quantizes float weights that stand between quantized layers.
        disabled_optimizers=frozenset(["WeightBiasQuantization"] if precision == "float32" else []),
    )


def _read_choice(options: Mapping[str, Any], key: str, choices: Mapping[str, Any]) -> str:
    value = options[key]
    if not isinstance(value, str) or value not in choices:
        raise _bad_option(key, f"one of {', '.join(map(repr, choices))}", value)
    return value


def _read_providers(value: object) -> dict[str, Mapping[str, Any]]:
    entries = value.replace(",", " ").split() if isinstance(value, str) else value
    expected = "a list of names, or of pairs of a name and a dict"
    if not isinstance(entries, list | tuple) or not entries:
        raise _bad_option("providers", expected, value)
    providers: dict[str, Mapping[str, Any]] = {}
    for entry in entries:
        match entry:
            case str(name):
                providers[name] = {}
            case [str(name), Mapping() as given]:
                providers[name] = given
            case _:
                raise _bad_option("providers", expected, value)
    for name in providers:
        _check_available(name)
    return providers


def _check_available(name: str) -> None:
    available = onnxruntime.get_available_providers()
    if name in available:
        return
    if name not in onnxruntime.get_all_providers():
        raise _bad_option("providers", f"a choice among {', '.join(available)}", name)
    raise armnn.BackendUnavailableError(
        f"the installed ONNX Runtime has no {name}, only {', '.join(available)}. Uninstall every "
        "onnxruntime package, then install the one that has it (onnxruntime-gpu for CUDA)"
    )


def _bad_option(key: str, expected: str, value: object) -> armnn.InvalidArgumentError:
    return armnn.InvalidArgumentError(
        f"The option {key!r} of OnnxRuntime is {expected}, not {value!r}."
    )
