"""What `get_signature_runner` returns, where that is not LiteRT's own runner."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import armnn.dropin

if TYPE_CHECKING:
    from .graphs import Graph


class _AroundLiteRt:
    def __init__(self, runner: Any) -> None:
        self._runner = runner
        self.get_input_details = runner.get_input_details
        self.get_output_details = runner.get_output_details


class Runner(_AroundLiteRt):
    """Runs a signature on our backends. The names are in the order of the graph's tensors."""

    def __init__(
        self, runner: Any, graph: "Graph", inputs: Sequence[str], outputs: Sequence[str]
    ) -> None:
        super().__init__(runner)
        self._graph, self._inputs, self._outputs = graph, inputs, outputs
        self._returned = list(runner.get_output_details())

    def __call__(self, /, **inputs: Any) -> dict[str, Any]:
        if inputs.keys() != {*self._inputs}:
            raise ValueError(
                f"Invalid inputs {sorted(inputs)} for a SignatureDef with {sorted(self._inputs)}"
            )
        results = self._graph.run([np.array(inputs[name]) for name in self._inputs])
        by_name = dict(zip(self._outputs, results, strict=True))
        return {name: by_name[name] for name in self._returned}


class CountedRunner(_AroundLiteRt):
    """Runs a signature on LiteRT, and tells the report and tuning of each run."""

    def __init__(
        self,
        runner: Any,
        router: armnn.dropin.Router,
        recorded: Callable[[Mapping[str, Any]], Mapping[str, Any] | None] = lambda inputs: None,
    ) -> None:
        super().__init__(runner)
        self._router, self._recorded = router, recorded

    def __call__(self, /, **inputs: Any) -> Any:
        outputs = self._runner(**inputs)
        self._router.count(None, self._recorded(inputs))
        return outputs
