"""Reads the text of a pattern, which is Python's syntax for expressions. Nothing in it is run."""

import ast
import operator
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from armnn.errors import InvalidArgumentError

COMMUTATIVE = frozenset(
    "Add And BitwiseAnd BitwiseOr BitwiseXor Equal Max Mean Min Mul Or Sum Xor".split()  # noqa: SIM905
)

# The operator that a sign stands for, and what it does to two numbers.
_SIGNS = {
    ast.Add: ("Add", operator.add),
    ast.Sub: ("Sub", operator.sub),
    ast.Mult: ("Mul", operator.mul),
    ast.Div: ("Div", operator.truediv),
    ast.Pow: ("Pow", operator.pow),
    ast.MatMult: ("MatMul", operator.matmul),
}


@dataclass(frozen=True, slots=True)
class Variable:
    """Any value or attribute, but the same one wherever the name stands."""

    name: str


@dataclass(frozen=True, slots=True)
class Literal:
    """A constant input, or an attribute, with this value."""

    value: Any


@dataclass(frozen=True, slots=True, eq=False)
class Call:
    """The first output of a layer."""

    op: str
    inputs: tuple["Term", ...]
    attributes: Mapping[str, Variable | Literal]
    domain: str = ""


Term: TypeAlias = Call | Variable | Literal | None


@dataclass(frozen=True, slots=True)
class Expression:
    """A whole pattern."""

    calls: tuple[Call, ...]  # in running order, so the last gives the result
    inputs: tuple[str, ...]  # the variables that stand for values, in the order of the text
    attributes: tuple[str, ...]  # the names that stand for attributes


def parse_pattern(text: str) -> Expression:
    try:
        return _Parser().parse(ast.parse(textwrap.dedent(text).strip()).body)
    except (SyntaxError, ValueError, TypeError, ArithmeticError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else error
        raise InvalidArgumentError(f"The pattern {text!r} cannot be read: {cause}.") from None


class _Parser:
    def __init__(self) -> None:
        self._named: dict[str, Term] = {}
        self._inputs: dict[str, None] = {}
        self._attributes: dict[str, None] = {}
        self._calls: list[Call] = []

    def parse(self, statements: list[ast.stmt]) -> Expression:
        for statement in statements[:-1]:
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    term = self._term(value)
                    if name in self._named or name in self._inputs:
                        raise ValueError(f"{name!r} names two values")
                    self._named[name] = term
                case _:
                    raise ValueError("each line before the last must be `name = expression`")
        last = statements[-1] if statements else None
        result = self._term(last.value) if isinstance(last, ast.Expr) else None
        if not isinstance(result, Call):
            raise ValueError("its last line must be an expression with an operator")
        if unused := set(self._calls) - set(_calls_behind(result)):
            raise ValueError(f"its result does not depend on its {unused.pop().op}")
        if both := self._inputs.keys() & self._attributes:
            raise ValueError(f"{min(both)!r} names both a value and an attribute")
        return Expression(tuple(self._calls), tuple(self._inputs), tuple(self._attributes))

    def _term(self, node: ast.expr) -> Term:
        match node:
            case ast.Name(name) if name in self._named:
                return self._named[name]
            case ast.Name(name):
                self._inputs[name] = None
                return Variable(name)
            case ast.Constant(None):
                return None
            case ast.Constant(int() | float()) | ast.List() | ast.Tuple():
                return _literal(node)
            case ast.UnaryOp(ast.USub(), operand):
                term = self._term(operand)
                return Literal(-term.value) if isinstance(term, Literal) else self._add("Neg", term)
            case ast.BinOp(left, sign, right) if type(sign) in _SIGNS:
                op, compute = _SIGNS[type(sign)]
                first, second = self._term(left), self._term(right)
                if isinstance(first, Literal) and isinstance(second, Literal):
                    return Literal(compute(float(first.value), float(second.value)))
                return self._add(op, first, second)
            case ast.Call(ast.Name() | ast.Attribute() as function, arguments, keywords):
                domain, _, op = ast.unparse(function).rpartition(".")
                inputs = tuple(map(self._term, arguments))
                attributes = dict(map(self._attribute, keywords))
                self._calls.append(Call(op, inputs, attributes, domain * (domain != "ai.onnx")))
                return self._calls[-1]
        raise ValueError(f"`{ast.unparse(node)}` is no operator, name or constant")

    def _add(self, op: str, *inputs: Term) -> Call:
        self._calls.append(Call(op, inputs, {}))
        return self._calls[-1]

    def _attribute(self, keyword: ast.keyword) -> tuple[str, Variable | Literal]:
        if keyword.arg is None:
            raise ValueError("each attribute must be named")
        if not isinstance(keyword.value, ast.Name):
            return keyword.arg, _literal(keyword.value)
        self._attributes[keyword.value.id] = None
        return keyword.arg, Variable(keyword.value.id)


def _literal(node: ast.expr) -> Literal:
    try:
        return Literal(ast.literal_eval(node))
    except ValueError:
        raise ValueError(f"`{ast.unparse(node)}` is no plain constant") from None


def _calls_behind(call: Call) -> Iterator[Call]:
    yield call
    for term in call.inputs:
        if isinstance(term, Call):
            yield from _calls_behind(term)
