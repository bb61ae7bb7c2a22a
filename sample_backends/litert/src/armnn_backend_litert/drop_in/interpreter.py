"""The classes that a program sees. They are LiteRT's own, unless our backends run the model."""

import os
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from ai_edge_litert import interpreter as litert

import armnn
import armnn.dropin

from .. import ENGINE

if TYPE_CHECKING:
    from .graphs import Graph
    from .tensors import Tensors

EngineInterpreter = litert.Interpreter

_DEFAULT_KERNELS = (litert.OpResolverType.AUTO, litert.OpResolverType.BUILTIN)


class Delegate(litert.Delegate):  # type: ignore[misc]
    """Remembers how it was loaded, so that the backend can load it again, also in a worker."""

    def __init__(self, library: Any, options: Mapping[str, Any] | None = None) -> None:
        self._library = None  # LiteRT's destructor reads this, also if the library does not load
        super().__init__(library, options)
        self.arguments = [os.fspath(library), {str(k): str(v) for k, v in (options or {}).items()}]


def _on_our_tensors(name: str) -> Callable[..., Any]:
    """Return a method that is LiteRT's, unless our backends run the model."""
    own = getattr(EngineInterpreter, name)

    def method(self: "Interpreter", /, *arguments: Any, **keywords: Any) -> Any:
        if self._tensors is None:
            return own(self, *arguments, **keywords)
        return getattr(self._tensors, name)(*arguments, **keywords)

    method.__name__, method.__doc__ = name, own.__doc__
    return method


class Interpreter(litert.Interpreter):  # type: ignore[misc]
    _router: armnn.dropin.Router | None = None
    _tensors: "Tensors | None" = None  # only if our backends run the model

    def __init__(
        self,
        model_path: Any = None,
        model_content: Any = None,
        experimental_delegates: Any = None,
        num_threads: Any = None,
        experimental_op_resolver_type: Any = litert.OpResolverType.AUTO,
        *arguments: Any,
        **keywords: Any,
    ) -> None:
        start = partial(super().__init__, model_path, model_content)
        given = experimental_delegates, num_threads, experimental_op_resolver_type, *arguments
        is_valid = isinstance(model_path or model_content, str | os.PathLike | bytes)
        if not is_valid or (model_path and model_content) or armnn.dropin.called_by_core():
            start(*given, **keywords)
            return
        delegates = [getattr(each, "arguments", None) for each in experimental_delegates or ()]
        self._options = {"delegates": delegates} if delegates else {}
        self._stays = ""  # why LiteRT runs the model whatever the user has asked for
        if experimental_op_resolver_type not in _DEFAULT_KERNELS or None in delegates:
            self._stays = "The program has chosen kernels or delegates that only LiteRT has."
        threads = num_threads if isinstance(num_threads, int) else 0
        self._router = router = armnn.dropin.Router(
            model_path or model_content,
            ENGINE,
            threads=threads,
            engine_options=self._options,
            variant=None if self._stays else delegates,
        )
        if router.model.is_saved_network():
            raise ValueError("An Interpreter takes a .tflite file, and not a saved network.")
        if not self._stays and router.open() and not self._shares_variables:
            # LiteRT only describes the tensors then, so it gets neither a delegate nor XNNPACK.
            start(None, num_threads, litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
            self._serve()
        else:
            start(given[0], router.engine_threads or num_threads, *given[2:], **keywords)
            router.session = None
        baseline = partial(open_baseline, delegates=delegates, threads=threads or None)
        router.watch(baseline, note=self._stays, tunes_threads=True)
        if router.is_recording:
            router.model.keep()

    get_tensor = _on_our_tensors("get_tensor")
    reset_all_variables = _on_our_tensors("reset_all_variables")
    set_tensor = _on_our_tensors("set_tensor")
    tensor = _on_our_tensors("tensor")

    def get_output_details(self) -> Any:
        details = super().get_output_details()
        return self._tensors.with_last_shapes(details) if self._tensors else details

    def allocate_tensors(self) -> None:
        try:
            super().allocate_tensors()
        except RuntimeError as error:
            # A kernel of ours may stand in for an operator that LiteRT lacks.
            is_lacking = "unresolved custom op" in str(error)
            if not is_lacking or not (self._tensors or self._open_without_engine()):
                raise
        if self._tensors:
            self._tensors.allocate(self.get_input_details())

    def invoke(self) -> None:
        if self._tensors:
            self._tensors.invoke()
        elif self._router and self._router.is_watched:
            indices = (each["index"] for each in self.get_input_details())
            inputs = self._recorded(map(self.get_tensor, indices))
            super().invoke()
            self._router.count(None, inputs)
        else:
            super().invoke()

    def get_signature_runner(self, signature_key: str | None = None) -> Any:
        runner = super().get_signature_runner(signature_key)
        router, has_others = self._router, len(self.get_signature_list()) > 1
        if router is None or not (self._tensors or router.is_watched or has_others):
            return runner
        from .signatures import CountedRunner, Runner

        if has_others:
            if graph := self._graph_of(str(signature_key)):
                return Runner(runner, graph, graph.input_names, graph.output_names)
            return CountedRunner(runner, router) if router.is_watched else runner
        inputs, outputs = (
            _names_in_order(named, listed)
            for named, listed in (
                (runner.get_input_details(), self.get_input_details()),
                (runner.get_output_details(), self.get_output_details()),
            )
        )
        if self._tensors:
            return Runner(runner, self._tensors.graph, inputs, outputs)
        return CountedRunner(runner, router, lambda given: self._recorded(map(given.get, inputs)))

    def _serve(self) -> None:
        from .graphs import Graph
        from .tensors import Tensors

        assert self._router
        self._router.model.keep()
        graph = Graph(self._router, self._router.model.read(), self._options)
        self._tensors = Tensors(graph, partial(EngineInterpreter.get_tensor, self))

    def _open_without_engine(self) -> bool:
        if self._router is None or self._stays:
            return False
        try:
            self._router.open_without_engine()
        except armnn.ArmNNError:  # LiteRT's error is the one that the program expects
            return False
        self._serve()
        return True

    def _graph_of(self, key: str) -> "Graph | None":
        """Return a signature of several as a model of its own, unless LiteRT runs it."""
        from ..models import with_signature
        from .graphs import Graph

        router = self._router
        assert router
        made: list[bytes] = []

        def model() -> bytes:
            made.append(with_signature(router.model.read(), key))
            return made[0]

        session = None if self._stays else router.open_untuned(model)
        if session is None or self._shares_variables:
            return None
        return Graph(router, made[0], self._options, session)

    @cached_property
    def _shares_variables(self) -> bool:
        from ..tflite.reading import operator_name, read_model

        assert self._router
        model = read_model(self._router.model.read())
        operators = (each for subgraph in model.subgraphs for each in subgraph.operators)
        names = {operator_name(model, operator) for operator in operators}
        if len(model.signatureDefs or ()) > 1 and "VAR_HANDLE" in names:
            self._stays = "Its signatures share variables, which only LiteRT can do."
        return bool(self._stays)

    def _recorded(self, values: Any) -> dict[str, Any] | None:
        """Return LiteRT's inputs as those of a `Session`, if tuning wants them."""
        if not (self._router and self._router.is_recording):
            return None
        names, state = self._interface
        return dict(zip(names, values, strict=False)) | state

    @cached_property
    def _interface(self) -> tuple[list[str], dict[str, Any]]:
        from ..models import initial_state, input_names

        assert self._router
        content = self._router.model.read()
        return input_names(content), initial_state(content)


def _names_in_order(named: Mapping[str, Any], listed: list[Any]) -> list[str]:
    """Return a signature's names in the order of the model's tensors, which may be another."""
    names = {details["index"]: name for name, details in named.items()}
    return [names.get(details["index"], "") for details in listed]


def open_baseline(
    path: str, delegates: list[Any], threads: int | None
) -> Callable[[Mapping[str, Any]], object]:
    """Return what tuning has to beat: LiteRT as the program would have used it."""
    loaded = [litert.load_delegate(*arguments) for arguments in delegates]
    interpreter = EngineInterpreter(path, num_threads=threads, experimental_delegates=loaded)
    inputs = [each["index"] for each in interpreter.get_input_details()]
    outputs = [each["index"] for each in interpreter.get_output_details()]
    allocated: list[Any] = [None]

    def run(feeds: Mapping[str, Any]) -> object:
        values = list(feeds.values())[: len(inputs)]  # the variables follow them
        if (shapes := [value.shape for value in values]) != allocated:
            for index, shape in zip(inputs, shapes, strict=True):
                interpreter.resize_tensor_input(index, shape)
            interpreter.allocate_tensors()
            allocated[:] = shapes
        for index, value in zip(inputs, values, strict=True):
            interpreter.set_tensor(index, value)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run
