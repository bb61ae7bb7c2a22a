"""A loaded graph, with a program for each way in which it is run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from armnn.ir.plan import CORE
from armnn.runtime.assembly import Assembler, GraphSteps, Variant
from armnn.runtime.device_tensors import DeviceTensor, KeptTensors, OnDevice
from armnn.runtime.instructions import FIRST_INPUT_SLOT
from armnn.runtime.program import Program
from armnn.runtime.run import Run

NOTHING_KEPT: frozenset[str] = frozenset()
_PROGRAMS_KEPT = 64


class LoadedGraph:
    """Runs a graph, from any number of threads."""

    def __init__(self, graph: GraphSteps, kept_tensors: KeptTensors) -> None:
        assembler = Assembler(graph)
        self._usual_program = assembler.assemble()
        self.transfers = assembler.transfers
        self._graph = graph
        self._kept_tensors = kept_tensors
        self._programs: dict[Variant, Program] = {}
        self._output_names = [tensor.name for tensor in graph.outputs]
        wanted = set(self._output_names)
        self._makers = {
            tensor.name: step.backend
            for step in graph.steps
            for tensor in step.outputs
            if tensor and tensor.name in wanted
        }

    def run(
        self,
        feeds: Sequence[Any],
        run: Run,
        outputs: tuple[str, ...] | None = None,
        keep: frozenset[str] = NOTHING_KEPT,
    ) -> list[Any]:
        """Return these outputs, or all. Those in `keep` are device tensors, as any feed may be."""
        if outputs is None and not keep and DeviceTensor not in map(type, feeds):
            return self._usual_program.run(feeds, run)

        feeds = list(feeds)
        fed: dict[int, OnDevice] = {}
        for position, feed in enumerate(feeds):
            if type(feed) is DeviceTensor:
                storage = self._kept_tensors.storage_of(feed)
                if storage and storage.factory.id in self._graph.pools:
                    feeds[position], fed[FIRST_INPUT_SLOT + position] = storage.handle, storage
                else:
                    feeds[position] = np.asarray(feed)
        handles = tuple((slot - FIRST_INPUT_SLOT, each.factory.id) for slot, each in fed.items())
        program = self._program_for(Variant(outputs, keep, handles))
        return self.wrap_kept(program.run(feeds, run, (self._kept_tensors, fed)), outputs, keep)

    def wrap_kept(
        self, results: list[Any], outputs: tuple[str, ...] | None, keep: frozenset[str]
    ) -> list[Any]:
        """Make device tensors of the kept outputs that are arrays in host memory."""
        for position, name in enumerate(self._output_names if outputs is None else outputs):
            if name in keep and type(results[position]) is np.ndarray:
                results[position] = DeviceTensor(self._makers.get(name, CORE), results[position])
        return results

    def _program_for(self, variant: Variant) -> Program:
        if (program := self._programs.get(variant)) is None:
            if len(self._programs) >= _PROGRAMS_KEPT:
                self._programs = {}
            program = self._programs[variant] = Assembler(self._graph, variant).assemble()
        return program
