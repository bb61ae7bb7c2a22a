"""From the user's options to ONNX Runtime's own."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import armnn

from .native import engine
from .providers import CPU, Providers

DEFAULT_OPTIONS: Mapping[str, Any] = {
    "threads": 0,
    "providers": (CPU,),
    "precision": "auto",
    "optimization": "all",
    "session_options": {},
    "disabled_optimizers": (),
    "custom_op_libraries": (),
    "portable": False,
}

EXACT_PRODUCTS = "session.x64quantprecision"

_OPTIMIZATION_LEVELS = {"all": 99, "layout": 3, "extended": 2, "basic": 1, "none": 0}
_SESSION_OPTIONS_BY_PRECISION = {
    "auto": {},
    "float32": {
        # Two quantizations in a row round twice.
        "session.disable_double_qdq_remover": "1",
        # A MatMul with quantized weights would quantize its float input too.
        "session.qdq_matmulnbits_accuracy_level": "1",
    },
    "reduced": {"mlas.enable_gemm_fastmath_arm64_bfloat16": "1"},
}
_PROVIDER_OPTIONS_BY_PRECISION: dict[str, Providers] = {
    "auto": {},
    "float32": {"CUDAExecutionProvider": {"use_tf32": "0"}},
    "reduced": {
        "CUDAExecutionProvider": {"use_tf32": "1"},
        "TensorrtExecutionProvider": {"trt_fp16_enable": "True"},
    },
}


class Settings(NamedTuple):
    threads: int
    providers: Providers
    optimization_level: int
    session_options: Mapping[str, Any]
    disabled_optimizers: frozenset[str]
    custom_op_libraries: tuple[str, ...]
    exact_int8_products: bool = False  # even where that is slower
    is_portable: bool = False

    @property
    def is_cpu_only(self) -> bool:
        return all(name == CPU for name in self.providers)

    @property
    def saves_optimized_graph(self) -> bool:
        """Otherwise a saved part is plain ONNX, which the engine optimizes at each load."""
        return self.is_cpu_only and not self.is_portable


def read_settings(options: Mapping[str, Any], trusted: bool) -> Settings:
    threads = options["threads"]
    if type(threads) is not int or not 0 <= threads <= 1024:
        raise _bad_option("threads", "a number from 1 to 1024, or 0 for one on each core", threads)
    if type(options["portable"]) is not bool:
        raise _bad_option("portable", "True or False", options["portable"])
    precision = _read_choice(options, "precision", _SESSION_OPTIONS_BY_PRECISION)
    if precision == "auto" and not trusted:
        precision = "float32"
    implied = _PROVIDER_OPTIONS_BY_PRECISION[precision]
    disabled = set(_read_names(options, "disabled_optimizers"))
    if precision == "float32":
        disabled.add("WeightBiasQuantization")  # of float weights between quantized layers
    return Settings(
        threads=threads,
        providers={
            name: {**implied.get(name, {}), **{str(k): str(v) for k, v in given.items()}}
            for name, given in _read_providers(options["providers"]).items()
        },
        optimization_level=_OPTIMIZATION_LEVELS[
            _read_choice(options, "optimization", _OPTIMIZATION_LEVELS)
        ],
        session_options={
            **_SESSION_OPTIONS_BY_PRECISION[precision],
            **_read_session_options(options["session_options"]),
        },
        disabled_optimizers=frozenset(disabled),
        custom_op_libraries=_read_names(options, "custom_op_libraries"),
        exact_int8_products=precision == "float32",
        is_portable=options["portable"],
    )


def apply_session_options(options: Any, values: Mapping[str, Any]) -> None:
    """Set the attributes of a `SessionOptions`, and for keys with a dot, its config entries."""
    for key, value in values.items():
        if "." in key:
            options.add_session_config_entry(key, str(value))
        else:
            kind = type(getattr(options, key))
            setattr(options, key, kind(value) if hasattr(kind, "__members__") else value)


def _read_session_options(values: Any) -> Mapping[str, Any]:
    expected = "a dict of the attributes and config entries of its SessionOptions"
    try:
        apply_session_options(engine.SessionOptions(), values)
    except (AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise _bad_option("session_options", expected, values) from error
    return dict(values)


def _read_choice(options: Mapping[str, Any], key: str, choices: Collection[str]) -> str:
    value = options[key]
    if not isinstance(value, str) or value not in choices:
        raise _bad_option(key, f"one of {', '.join(map(repr, choices))}", value)
    return value


def _read_names(options: Mapping[str, Any], key: str) -> tuple[str, ...]:
    value = options[key]
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise _bad_option(key, "a list of strings", value)
    return tuple(names)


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
    return providers


def _bad_option(key: str, expected: str, value: object) -> armnn.InvalidArgumentError:
    return armnn.InvalidArgumentError(
        f"The option {key!r} of OnnxRuntime is {expected}, not {value!r}."
    )
