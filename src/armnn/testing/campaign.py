"""Decides which cases run, by what the backend turns out to claim."""

import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial

from armnn.reference.comparison.tolerance import is_float
from armnn.testing.capabilities import group_label
from armnn.testing.cases import Case
from armnn.testing.child import BackendSummary
from armnn.testing.generation import CHAIN_OPERATORS, ELEMENTWISE, RECIPES, RandomLayer
from armnn.testing.generation.draw import SPECIAL_CASES, MisfitError
from armnn.testing.generation.graphs import (
    GROUP_OPERATORS,
    RandomGraph,
    RandomGroup,
    RandomPattern,
)
from armnn.testing.generation.recipes import all_dtypes_of
from armnn.testing.jobs import Job, Source
from armnn.testing.node_cases import NodeCase, node_cases
from armnn.testing.outcomes import Outcome, Status
from armnn.testing.scheduler import Scheduler
from armnn.testing.series import THOROUGH_CASES, CaseRecord, Series

_SUCCESSORS = {"Scatter": "ScatterElements", "Upsample": "Resize"}

_PROBES = 20  # generated cases that are offered to find out whether an operator is claimed
_OFFERS_FOR_A_CLAIM = 6
_LAYERS_IN_ALL, _GROUPS_IN_ALL = 2400, 400
_FEWEST_GENERATED, _MOST_GENERATED = 16, 200
_FEWEST_FOR_HUGE_CASES = 100
_PATTERN_CASES = 60
_CHAINS, _GRAPHS = 60, 40
_PARTS = 4  # into which a long series is cut, for several processes


def _operators_in(case: NodeCase) -> set[str]:
    """Return the operators that a backend is offered, after the conversion of an old opset."""
    return {_SUCCESSORS.get(node.op_type, node.op_type) for node in case.model.graph.node}


class Campaign:
    """All the cases of one check. `generated` is how many each operator, group or pattern gets."""

    def __init__(
        self, scheduler: Scheduler, backend: BackendSummary, seed: int, generated: int | None
    ) -> None:
        self.notes: list[str] = []
        self._scheduler = scheduler
        self._backend = backend
        self._seed = seed
        self._generated = generated
        self._series: list[Series] = []
        self._deadly: set[Series] = set()
        self._layers: dict[str, Series] = {}
        self._groups: dict[str, Series] = {}

    @property
    def records(self) -> list[CaseRecord]:
        return [record for series in self._series for record in series.records]

    def left_out(self) -> dict[str, int]:
        """Return what the budget has cut short, and how many of its cases were offered."""
        unfinished = {series.title for series in self._series if not series.is_finished()}
        return {
            title: sum(len(series.records) for series in self._series if series.title == title)
            for title in sorted(unfinished)
        }

    def run(self, own: Sequence[Case], chosen: Collection[str] | None, graphs: int | None) -> None:
        """Run the cases of the chosen operators, or of all."""
        run = self._scheduler.run
        run("Own cases", [self._new(case.name, sources=[case]) for case in own])
        several = []
        if chosen is None or chosen:
            several = self._probe(chosen)
            probed = [*self._groups.values(), *self._layers.values()]
            run("ONNX's cases", [*self._patterns(chosen), *probed], 0.4)
            run("Generated cases", list(self._generate()), 0.5)
        # An operator that is wrong alone would only be found wrong again.
        wrong = frozenset(op for op, series in self._layers.items() if series.broken_rules)
        graphs = graphs or (self._generated or _GRAPHS) * (chosen is None)
        last = [*self._graphs(graphs, wrong), *self._chains(wrong), *self._listed(several, wrong)]
        run("Cases of several layers", last, 0.7)
        run("The rest of the budget", self._series, 1)

    def _new(
        self, title: str, operators: Iterable[str] | None = None, sources: Iterable[Source] = ()
    ) -> Series:
        series = Series(title, self._deadly, None if operators is None else frozenset(operators))
        series.add(sources)
        self._series.append(series)
        return series

    def _may_claim(self, operators: Iterable[str]) -> bool:
        claimable = self._backend.operators
        return claimable is None or not claimable.isdisjoint(operators)

    def _add_node_cases(self, series: Series, cases: Iterable[NodeCase]) -> None:
        offered = []
        for case in cases:
            if self._may_claim(_operators_in(case)):
                offered.append(case)
            else:
                series.record(Job(case), Outcome(Status.DECLINED))
        series.add(offered)

    def _probe(self, chosen: Collection[str] | None) -> list[NodeCase]:
        """Queue a few cases of each operator and group. Return ONNX's cases of several layers."""
        # The most common come first, in case the budget is short.
        common = (*GROUP_OPERATORS, *CHAIN_OPERATORS, *sorted(RECIPES))
        single: dict[str, list[NodeCase]] = {op: [] for op in common if op not in _SUCCESSORS}
        several = []
        for case in node_cases():
            if len(case.model.graph.node) == 1:
                single.setdefault(_operators_in(case).pop(), []).append(case)
            elif chosen is None or _operators_in(case).issubset(chosen):
                several.append(case)
        offers = _PROBES if self._backend.operators is None else _PROBES * _OFFERS_FOR_A_CLAIM
        claims = min(THOROUGH_CASES, self._generated or THOROUGH_CASES)
        for op in (op for op in single if chosen is None or op in chosen):
            series = self._layers[op] = self._new(op, [op])
            if op in RECIPES and self._may_claim([op]):
                layer = partial(RandomLayer, op, self._seed, recent=True)
                series.add(series.offer(layer, claims, offers))
            self._add_node_cases(series, single[op])
            if (
                op in GROUP_OPERATORS
                and self._may_claim([op])
                and self._may_claim(["QuantizeLinear"])
            ):
                series = self._groups[op] = self._new(group_label(op), [op, "QuantizeLinear"])
                series.add(series.offer(partial(RandomGroup, self._seed, op=op), claims, _PROBES))
        return several

    def _generate(self) -> Iterator[Series]:
        def claims_for_each(in_all: int, all_series: Iterable[Series]) -> int:
            share = in_all // max(1, sum(series.has_claims for series in all_series))
            return self._generated or min(max(share, _FEWEST_GENERATED), _MOST_GENERATED)

        claims = claims_for_each(_GROUPS_IN_ALL, self._groups.values())
        sound = [
            op for op, each in self._groups.items() if each.has_claims and not each.broken_rules
        ]
        for op, series in self._groups.items():
            series.add(self._more_groups(series, op, tuple(sound), claims))
        claims = claims_for_each(_LAYERS_IN_ALL, self._layers.values())
        for op, series in self._layers.items():
            series.add(self._more_layers(series, op, claims) if op in RECIPES else ())
        return (each for each in self._series if each.has_claims)

    def _more_groups(
        self, series: Series, op: str, favoured: tuple[str, ...], claims: int
    ) -> Iterator[Source]:
        if series.has_claims:
            group = partial(RandomGroup, self._seed, op=op, favoured=favoured)
            yield from series.offer(group, claims, claims * _OFFERS_FOR_A_CLAIM)

    def _more_layers(self, series: Series, op: str, claims: int) -> Iterator[Source]:
        if not series.has_claims:
            return
        seen = [case.dtype_index for case in series.claimed if isinstance(case, RandomLayer)]
        layer = partial(RandomLayer, op, self._seed, usual_dtype=min(seen, default=0))
        yield from series.offer(layer, claims, claims * _OFFERS_FOR_A_CLAIM)
        yield from series.offer(layer, sys.maxsize, layer(0).one_round)
        if op in ELEMENTWISE and is_float(all_dtypes_of(op)[layer(0).usual_dtype]):
            special = partial(layer, special=True, recent=True)
            yield from series.offer(special, sys.maxsize, series.offered + SPECIAL_CASES)
        if op in ELEMENTWISE and claims >= _FEWEST_FOR_HUGE_CASES and not series.broken_rules:
            huge = partial(layer, huge=True)
            yield from series.offer(huge, len(series.claimed) + 1, series.offered + _PROBES)

    def _patterns(self, chosen: Collection[str] | None) -> Iterator[Series]:
        for index, pattern in enumerate(self._backend.patterns):
            operators = {call.op for call in pattern.expression.calls}
            if chosen is not None and operators.isdisjoint(chosen):
                continue
            make = partial(RandomPattern, self._seed, pattern=pattern, index=index)
            try:
                make(0).build()
            except MisfitError:
                self.notes.append(
                    f"No layers could be generated for the pattern {pattern.text!r}. "
                    "Add a model of your own as a case."
                )
                continue
            series, claims = self._new(pattern.text, operators), self._generated or _PATTERN_CASES
            series.add(series.offer(make, claims, claims * _OFFERS_FOR_A_CLAIM))
            yield series

    def _graphs(self, count: int, wrong: frozenset[str]) -> Iterator[Series]:
        if self._backend.operators is not None and not self._backend.operators - wrong:
            return
        for part in range(min(_PARTS, count)):
            series = self._new("random graphs")
            numbers = range(part, count, _PARTS)
            graphs = [RandomGraph(self._seed, number, wrong) for number in numbers]
            series.add(series.offer(graphs.__getitem__, len(graphs), len(graphs)))
            yield series

    def _chains(self, wrong: frozenset[str]) -> Iterator[Series]:
        sound = [op for op in CHAIN_OPERATORS if op in self._layers and op not in wrong]
        # A backend that claims no layer alone may yet claim some in a row.
        favoured = [op for op in sound if self._layers[op].has_claims] or sound
        if favoured and self._may_claim(favoured):
            series, claims = self._new("chains of layers"), self._generated or _CHAINS
            chain = partial(RandomLayer, None, self._seed, favoured=tuple(favoured), avoided=wrong)
            series.add(series.offer(chain, claims, claims * _OFFERS_FOR_A_CLAIM))
            yield series

    def _listed(self, several: Sequence[NodeCase], wrong: frozenset[str]) -> Iterator[Series]:
        cases = [case for case in several if wrong.isdisjoint(_operators_in(case))]
        for part in range(2 * _PARTS):
            series = self._new("ONNX's cases of several layers")
            self._add_node_cases(series, cases[part :: 2 * _PARTS])
            yield series
