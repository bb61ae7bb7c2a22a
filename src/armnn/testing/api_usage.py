"""Finds the names in a backend's source that are newer than the API version that it declares."""

import ast
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

# "armnn.X" is a name of the package, "x=" a keyword in a call or a class, and ".x" an attribute.
_NEW_IN = {
    (1, 1): """
        armnn.Cancellation armnn.CompiledPart armnn.CompilerBackend armnn.QuantizedGroup
        armnn.QuantizedTensor armnn.RunDeclinedError armnn.pattern armnn.quantized_group
        declines_runs= folding_limit= least_part_layers= load_options= low_precision_options=
        max_buffer_size= target_covers_version= together= tuning_options=
        .doubtful .is_model_output
    """,
    (1, 2): """
        armnn.ArrayBackend armnn.DeviceTensor armnn.LayerSource armnn.ParsedModel armnn.Parser
        armnn.describe_cpu garbage_collected= infer=
    """,
}
_VERSION_OF = {name: version for version, names in _NEW_IN.items() for name in names.split()}
_VERSION_TESTS = {"hasattr", "armnn.BACKEND_API_VERSION"}


def advise_on_api_version(entry_module: str, declared: tuple[int, int]) -> Iterator[str]:
    """Read the package's source without importing it. Names behind a version test are fine."""
    used = {name for tree in _parse_package(entry_module) for name in _unguarded_names(tree)}
    if newer := sorted(name for name in used if _VERSION_OF.get(name, declared) > declared):
        major, minor = max(_VERSION_OF[name] for name in newer)
        yield (
            f"It declares Backend API {declared[0]}.{declared[1]}, and uses {', '.join(newer)}, "
            f"for which it needs {major}.{minor}. An older core would load it and then fail. "
            f"Return ({major}, {minor}) from get_version(), and require "
            f"armnn-core>={major}.{minor},<{major + 1}."
        )


def _parse_package(module: str) -> Iterator[ast.AST]:
    spec = find_spec(module.partition(".")[0])
    if spec is None:
        return
    files = [
        f for folder in spec.submodule_search_locations or () for f in Path(folder).rglob("*.py")
    ]
    for file in files or filter(Path.is_file, [Path(spec.origin or "")]):
        if b"armnn" in (source := file.read_bytes()):
            try:
                yield ast.parse(source)
            except (SyntaxError, ValueError):  # a template or an extension module
                continue


def _unguarded_names(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.If(test) | ast.IfExp(test) if _VERSION_TESTS & {*_unguarded_names(test)}:
            return
        case ast.Try(handlers=handlers) if any(
            h.type and {"AttributeError", "ImportError"} & {*_unguarded_names(h.type)}
            for h in handlers
        ):
            return
        case ast.Attribute(ast.Name("armnn"), name):
            yield f"armnn.{name}"
        case ast.Attribute(attr=name):
            yield f".{name}"
        case ast.ImportFrom("armnn", names):
            yield from (f"armnn.{alias.name}" for alias in names)
        case ast.keyword(arg=str(name)):
            yield f"{name}="
        case ast.Name(name):
            yield name
    for child in ast.iter_child_nodes(node):
        yield from _unguarded_names(child)
