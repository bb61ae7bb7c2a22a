"""Makes `import onnxruntime` give `armnn.ort`."""

import atexit
import os
import sys
import warnings
from inspect import signature
from typing import Any

from armnn.errors import InvalidArgumentError
from armnn.ort import report as reporting
from armnn.ort.engine import INNER_MODULES, NAME, find_installed_package
from armnn.ort.keywords import configured
from armnn.session import Session

KEYWORDS_VARIABLE = "_ARMNN_EXEC_KEYWORDS"


def install(*, report: bool = False, **keywords: Any) -> None:
    """From now on, let `import onnxruntime` give `armnn.ort`. Call it before the other imports.

    Args:
        report: Whether to print what ran where when the program ends.
        keywords: Those of `armnn.Session`, such as `backends` and `cache`, for every session.
    """
    if unknown := keywords.keys() - (signature(Session).parameters.keys() - {"model", "outputs"}):
        raise InvalidArgumentError(f"install() does not take {', '.join(sorted(unknown))}.")
    configured.clear()
    configured.update(keywords)
    if report and reporting.usages is None:
        reporting.usages = []
        atexit.register(_report_in, os.getpid())

    stand_in = sys.modules["armnn.ort"]
    earlier = sys.modules.get(NAME)
    if earlier is not stand_in and hasattr(earlier, "InferenceSession"):
        _warn_of_earlier_imports(earlier)
    sys.modules[NAME] = stand_in
    if find_installed_package() is None:
        for name in ("capi", *(f"capi.{inner}" for inner in INNER_MODULES)):
            sys.modules[f"{NAME}.{name}"] = stand_in


def _report_in(process: int) -> None:
    if os.getpid() == process:  # and not in a forked child
        reporting.print_report()


def _warn_of_earlier_imports(real: Any) -> None:
    holders = [
        name
        for name, module in sys.modules.copy().items()
        if not name.startswith((NAME, "armnn"))
        and any(
            value is real or value is real.InferenceSession
            for value in list(getattr(module, "__dict__", {}).values())
        )
    ]
    if holders:
        warnings.warn(
            f"{', '.join(holders)} imported onnxruntime before armnn.ort.install(), and so "
            "keeps the real one. Call install() first.",
            stacklevel=3,
        )
