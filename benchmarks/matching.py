"""Placing 20,000 layers by patterns and by quantized groups, against 2,000."""

import numpy as np

import armnn
from benchmarks.harness import Row, compare, print_header, print_row, timed
from tests.support.models import model_from, registry_with


class Matching(armnn.CompilerBackend):
    id = "Matching"

    def get_layer_support(self):
        self.patterns = super().get_layer_support()
        return self

    def is_layer_supported(self, layer):
        if group := armnn.quantized_group(layer):
            return armnn.Support.yes(together=group.layers)
        return self.patterns.is_layer_supported(layer)

    def get_target(self):
        return ""

    def compile(self, part):
        return bytes(sum(armnn.quantized_group(layer) is not None for layer in part))

    def load(self, compiled):
        raise armnn.BackendUnavailableError("it only places layers")


@armnn.pattern("x * Sigmoid(x * 1.702)", target="Matching")
def quick_gelu(x):
    return x / (1 + np.exp(-1.702 * x))


# The first layers, the block that is repeated, and the share of its layers that must be claimed.
# In the last two, one value has thousands of readers.
CHAINS = {
    "patterns": ("", "a{n} = Mul(k, v{n}) b{n} = Sigmoid(a{n}) v{m} = Mul(b{n}, v{n})", 1),
    "near misses of a pattern": ("a = Mul(k, v0) b = Sigmoid(a)", "v{m} = Mul(b, v0)", 0),
    "quantized groups that share their weights": (
        "w = DequantizeLinear(i, k) q0 = QuantizeLinear(v0, k)",
        "a{n} = DequantizeLinear(q{n}, k) v{m} = Add(a{n}, w) q{m} = QuantizeLinear(v{m}, k)",
        1,
    ),
}


def placing(name: str, layers: int):
    first, block, share = CHAINS[name]
    blocks = layers // block.count("=")
    body = " ".join(block.format(n=n, m=n + 1) for n in range(blocks))
    last = f"{'q' if 'q' in block else 'v'}{blocks}"
    weights = {"k": np.float32(1.702), "i": np.uint8([1, 2])}
    text = f"(float[2] v0) => ({last}) {{ {first} {body} }}"
    model, registry = armnn.load_model(model_from(text, weights=weights)), registry_with(Matching)

    def place() -> None:
        network = armnn.optimize(model, ["Matching", "CpuRef"], registry=registry)
        claimed = [layer.backend == "Matching" for layer in network.placement]
        assert abs(np.mean(claimed) - share) < 0.01

    return timed(place)


def row(name: str) -> Row:
    long, short = placing(name, 20_000), placing(name, 2_000)
    short()
    measure = f"Place 20,000 layers, against 2,000: {name}"
    return compare(measure, long, short, short, rounds=5, target=15, unit="s")


def main() -> None:
    print_header("Matching")
    for name in CHAINS:
        print_row(row(name))


if __name__ == "__main__":
    main()
