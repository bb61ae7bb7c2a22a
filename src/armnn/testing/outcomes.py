"""The kit's rules, and the outcome of one case."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path


class KitRule(StrEnum):
    """What a failure broke."""

    LOADER_CONTRACT = "loader contract"
    ENTRY_POINT_NAME = "entry point name"
    LIGHT_IMPORT = "light entry module"
    LITERAL_VERSION = "literal version"
    SOMETHING_TESTED = "something tested"
    USABLE_CASE = "usable case"
    INTERFACE = "interface"
    RIGHT_RESULT = "right result"
    NO_ERROR = "no error"
    NO_CRASH = "no crash"
    NO_HANG = "no hang"
    CLASHING_SIZES = "clashing sizes"
    INPUTS_UNCHANGED = "inputs unchanged"
    OUTPUTS_KEPT = "outputs not overwritten"
    KEPT_TENSORS = "kept tensors unchanged"
    INFERRED_TYPES = "inferred types"
    STABLE_RESULTS = "stable results"
    STRIDED_INPUTS = "strided inputs"
    THREADS = "threads"
    LOAD_AND_UNLOAD = "load and unload"
    SAVED_NETWORK = "saved network"


class Status(StrEnum):
    """The columns of the report."""

    PASSED = "passed"
    DECLINED = "declined"
    WRONG = "wrong"
    SKIPPED = "skipped"
    NOT_COMPILED = "not compiled"  # it claimed the layers, and then failed to compile them
    RUN_DECLINED = "run declined"  # the results are right, but `CpuRef` computed some


class BrokenRuleError(Exception):
    """Ends a case. Its text says what happened."""

    def __init__(self, rule: KitRule, text: str) -> None:
        super().__init__(text)
        self.rule = rule


@dataclass(frozen=True)
class Capability:
    """Something that a backend ran rightly: an operator, a quantized group or a pattern."""

    name: str
    dtype: str
    features: tuple[str, ...] = ()  # of a quantized group


@dataclass(frozen=True)
class Outcome:
    status: Status
    operators: tuple[str, ...] = ()  # those that the backend ran, or that are to blame
    rule: KitRule | None = None
    text: str = ""  # what went wrong, or why it was declined or skipped
    details: str = ""  # a traceback, or a dead process's last output
    failed_run: int = 0  # which of the case's inputs give the wrong result on their own
    threaded: bool = False  # whether it could have shown a fault between threads
    not_compiled: tuple[tuple[str, str], ...] = ()  # each operator with the reason
    capabilities: frozenset[Capability] = frozenset()
    saved_network: Path | None = None  # for another process to run

    @property
    def killed_the_process(self) -> bool:
        return self.rule in (KitRule.NO_CRASH, KitRule.NO_HANG)
