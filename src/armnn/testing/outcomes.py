"""The kit's rules, and what became of one case."""

from dataclasses import dataclass
from enum import StrEnum


class Rule(StrEnum):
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
    INPUTS_UNCHANGED = "inputs unchanged"
    OUTPUTS_KEPT = "outputs not overwritten"
    STABLE_RESULTS = "stable results"
    STRIDED_INPUTS = "strided inputs"
    THREADS = "threads"
    LOAD_AND_UNLOAD = "load and unload"


class Status(StrEnum):
    PASSED = "passed"
    DECLINED = "declined"
    WRONG = "wrong"
    SKIPPED = "skipped"


class BrokenRuleError(Exception):
    """Ends a case. Its text says what happened."""

    def __init__(self, rule: Rule, text: str) -> None:
        super().__init__(text)
        self.rule = rule


@dataclass(frozen=True)
class Outcome:
    status: Status
    operators: tuple[str, ...] = ()  # those that the backend ran, or that are to blame
    rule: Rule | None = None
    text: str = ""  # what went wrong, or why it was declined or skipped
    details: str = ""  # a traceback, or a dead process's last output
    threaded: bool = False  # whether it could have shown a fault between threads

    @property
    def killed_the_process(self) -> bool:
        return self.rule in (Rule.NO_CRASH, Rule.NO_HANG)
