"""The optimizer's result as plain data, its file, and the cache of such files."""

from armnn.ir.plan.constraints import Constraints, Exclusion
from armnn.ir.plan.records import (
    CORE,
    Placement,
    Plan,
    Request,
    Schedule,
    Step,
    StepKind,
    name_layers,
)

__all__ = [
    "CORE",
    "Constraints",
    "Exclusion",
    "Placement",
    "Plan",
    "Request",
    "Schedule",
    "Step",
    "StepKind",
    "name_layers",
]
