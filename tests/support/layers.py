"""The layers of a model, as a backend sees them."""

import armnn
from tests.support.models import new_backend, registry_with


def layers_of(model, **keywords):
    """Return the layers by the name of their first output."""
    layers = {}

    def is_layer_supported(self, layer):
        layers[layer.outputs[0].name] = layer
        return armnn.Support.yes()

    spy = new_backend(get_layer_support=lambda self: self, is_layer_supported=is_layer_supported)
    armnn.optimize(armnn.load_model(model), [spy.id], registry=registry_with(spy), **keywords)
    return layers
