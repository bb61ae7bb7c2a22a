"""Describes all that is public, one name to a line. `python -m` on this module prints it."""

import dataclasses
import enum
import inspect
import re
from pathlib import Path

import click

import armnn
import armnn.dropin
import armnn.onnx_backend
import armnn.ort
import armnn.testing
from armnn.plugins.registry.declarations import top_package
from armnn.tools.cli import main
from tests.support.models import model_from, registry_with

# Only the core makes these, so their constructors are free to change.
MADE_BY_THE_CORE = {
    "DeviceTensor",
    "Layer",
    "LoadRecord",
    "LoadReport",
    "LoadedNetwork",
    "Model",
    "OptimizedNetwork",
    "Placement",
    "Profile",
    "ProfileEvent",
    "QuantizedGroup",
    "QuantizedTensor",
    "SubgraphView",
    "Transfer",
}
PROTOCOL_METHODS = {
    "__array__",
    "__bool__",
    "__call__",
    "__contains__",
    "__dlpack__",
    "__dlpack_device__",
    "__enter__",
    "__exit__",
    "__iter__",
    "__len__",
    "__reduce__",
}


def is_ours(value):
    return top_package(getattr(value, "__module__", "")) == "armnn"


def signature_of(function):
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self" and not parameter.name.startswith("_")
    ]
    return str(inspect.Signature(parameters))


def examples():
    """Return an instance of each class whose attributes are set in its constructor."""
    model = model_from("(float[2] x) => (float[2] y) { y = Neg(x) }")
    layers = []

    class Watching(armnn.Backend):
        id = "Watching"

        def get_layer_support(self):
            return self

        def is_layer_supported(self, layer):
            layers.append(layer)
            return armnn.Support.no("it only watches")

    arguments = {"backends": ["Watching", "CpuRef"], "registry": registry_with(Watching)}
    network = armnn.optimize(armnn.load_model(model), **arguments)
    with armnn.Runtime() as runtime, armnn.Session(model, **arguments) as session:
        instances = [network, runtime.load_network(network), session, layers[0]]
    router = armnn.dropin.Router(model.SerializeToString(), "none")
    return {type(each): each for each in [*instances, router, armnn.BackendLoadError("")]}


def members_of(cls, example):
    if issubclass(cls, enum.Enum):
        return {member.name: f" = {member.value!r}" for member in cls}
    members = dict.fromkeys(vars(example) if example else (), "")
    for base in filter(is_ours, reversed(cls.__mro__)):
        members |= dict.fromkeys(inspect.get_annotations(base), "")
        for name in vars(base):
            value = getattr(cls, name, None)
            if callable(value) and inspect.isroutine(value) and is_ours(value):
                abstract = " abstract" if getattr(value, "__isabstractmethod__", False) else ""
                members[name] = signature_of(value) + abstract
            elif not name.startswith("_"):
                members[name] = ""
    return {n: text for n, text in members.items() if n in PROTOCOL_METHODS or n[0] != "_"}


def describe_class(path, cls, example):
    bases = [base.__name__ for base in cls.__bases__ if base.__name__ not in ("object", "ABC")]
    yield f"{path}: class" + "".join(f", {base}" for base in bases)
    has_constructor = dataclasses.is_dataclass(cls) or is_ours(cls.__init__)
    if has_constructor and cls.__name__ not in MADE_BY_THE_CORE:
        yield f"{path}{signature_of(cls)}"
    yield from (f"{path}.{name}{text}" for name, text in sorted(members_of(cls, example).items()))


def describe_names():
    instances = examples()
    for module in (armnn, armnn.testing, armnn.onnx_backend, armnn.dropin):
        for name in sorted(module.__all__):
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            if inspect.isclass(value):
                yield from describe_class(path, value, instances.get(value))
            else:
                yield path + (signature_of(value) if callable(value) else "")


def describe_commands():
    context = click.Context(main)
    for name in sorted(main.list_commands(context)):
        yield f"$ armnn {name}"
        for parameter in main.get_command(context, name).params:
            if isinstance(parameter, click.Argument):
                words = parameter.human_readable_name
            else:
                words = ", ".join(parameter.opts + parameter.secondary_opts) + (
                    "" if parameter.is_flag else " VALUE"
                )
            choices = "".join(f" {choice}" for choice in getattr(parameter.type, "choices", ()))
            yield f"$ armnn {name} {words}" + (f" of{choices}" if choices else "")


def describe_variables():
    sources = (path.read_text("utf-8") for path in Path(armnn.__file__).parent.rglob("*.py"))
    return sorted({f"${name}" for text in sources for name in re.findall(r'"(ARMNN_\w+)"', text)})


def describe_surface():
    ort_names = (f"armnn.ort.{name}" for name in sorted(armnn.ort.__all__))  # see its own tests
    return [*describe_names(), *ort_names, *describe_commands(), *describe_variables()]


if __name__ == "__main__":
    print("\n".join(describe_surface()))
