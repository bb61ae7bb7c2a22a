"""A backend of two NumPy kernels. As a script, it runs a saved network and never imports onnx."""

import json
import sys
from collections import Counter

import numpy as np

import armnn

calls = Counter()


class InPython(armnn.Backend):
    id = "InPython"


@armnn.operation("Softmax", target=InPython.id)
def softmax(x, *, axis=-1):
    calls["Softmax"] += 1
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


@armnn.operation("GlobalAveragePool", target=InPython.id)
def global_average_pool(x):
    calls["GlobalAveragePool"] += 1
    return x.mean(tuple(range(2, x.ndim)), keepdims=True)


def main(network, inputs, outputs):
    armnn.load_dynamic_backends()
    armnn.backend_registry().register(InPython.id, InPython)
    with armnn.Session(network, strict=True) as session:
        np.savez(outputs, **session.run(dict(np.load(inputs))))
    facts = {"calls": calls, "fallbacks": len(session.fallbacks), "onnx": "onnx" in sys.modules}
    print(json.dumps(facts))


if __name__ == "__main__":
    main(*sys.argv[1:])
