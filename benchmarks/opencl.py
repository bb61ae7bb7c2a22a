"""ResNet-18 on OpenCl against CpuRef. Run `python -m benchmarks.opencl [--device DEVICE]`."""

import argparse

import armnn
from armnn_backend_opencl import get_queue
from benchmarks.harness import compare, print_header, print_row, timed
from tests.support.real_models import REAL_MODELS, onnxruntime_outputs, relative_error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="the backend's option of that name")
    device = parser.parse_args().device
    path, inputs = REAL_MODELS["resnet18"].path(), REAL_MODELS["resnet18"].inputs()
    options = {"OpenCl": {"device": device}}

    with (
        armnn.Session(path, ["OpenCl", "CpuRef"], options=options, strict=True) as ours,
        armnn.Session(path, ["CpuRef"]) as peer,
        armnn.Session(path, ["CpuRef"]) as control,
    ):
        logits, *_ = [session.run(inputs)["logits"] for session in (ours, peer, control)]  # warm-up
        row = compare(
            "ResNet-18, one run",
            timed(lambda: ours.run(inputs), repeats=5),
            timed(lambda: peer.run(inputs), repeats=5),
            timed(lambda: control.run(inputs), repeats=5),
            rounds=9,
            pause=0.2,
            target=2,
        )

    chosen = get_queue(device).device
    print_header(f"OpenCl against CpuRef, on {chosen.name} ({chosen.platform.name})")
    print_row(row)
    on_device = sum(placed.backend == "OpenCl" for placed in ours.placement)
    error = relative_error(logits, onnxruntime_outputs(path, inputs)["logits"])
    print(
        f"\n{on_device} of {len(ours.placement)} layers on the device, {len(ours.transfers)} "
        f"crossings between backends, relative error {error:.1e} against ONNX Runtime."
    )


if __name__ == "__main__":
    main()
