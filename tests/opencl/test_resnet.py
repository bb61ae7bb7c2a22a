import pytest

import armnn
from tests.support.models import registry_with
from tests.support.opencl import CountingAllocator
from tests.support.real_models import REAL_MODELS, onnxruntime_outputs, relative_error

RESNET = REAL_MODELS["resnet18"]


class RecordingStrategy(armnn.PackingStrategy):
    def optimize(self, blocks):
        self.blocks, self.offsets = blocks, super().optimize(blocks)
        return self.offsets


@pytest.fixture(scope="module")
def expected():
    return onnxruntime_outputs(RESNET, RESNET.inputs())["logits"]


def test_every_conv_runs_on_the_device_and_only_the_input_and_the_output_cross(expected):
    inputs = RESNET.inputs()
    with armnn.Session(RESNET.path(), ["OpenCl", "CpuRef"], profile=True) as session:
        session.run(inputs)
        before = session.profile.counters
        session.profile.clear()
        logits = session.run(inputs)["logits"]

    assert [p.backend for p in session.placement if p.op == "Conv"] == ["OpenCl"] * 20
    assert relative_error(logits, expected) < 1e-4
    assert session.transfers == ()
    events, after = session.profile.events, session.profile.counters
    assert [event.name for event in events if event.kind == "transfer"] == ["image", "logits"]
    assert sum(len(event.layers) == 2 for event in events) == 9  # each Conv with a Relu after it
    uploaded = after["OpenCl.bytes_uploaded"] - before["OpenCl.bytes_uploaded"]
    assert uploaded == inputs["image"].nbytes  # and no weight


def test_packing_needs_little_more_than_the_tensors_that_are_alive_at_once(expected):
    registry, strategy, allocator = registry_with(), RecordingStrategy(), CountingAllocator()
    registry.register_memory_optimizer_strategy("OpenCl", strategy)
    registry.register_allocator("OpenCl", allocator)
    with armnn.Session(RESNET.path(), ["OpenCl", "CpuRef"], registry=registry) as session:
        for run in range(3):
            taken = allocator.taken
            assert relative_error(session.run(RESNET.inputs())["logits"], expected) < 1e-4
            # The first run shows what scratch memory the kernels need, and the second plans it.
            assert run < 2 or allocator.taken == taken
            blocks = strategy.blocks
            alive = max(
                sum(block.size for block in blocks if block.first <= step <= block.last)
                for step in {block.first for block in blocks}
            )
            arena = max(o + block.size for o, block in zip(strategy.offsets, blocks, strict=True))
            assert len(blocks) >= 40
            assert arena <= 1.15 * alive
            assert arena in allocator.live_sizes
    assert allocator.live_sizes == []
