"""Runs damaged models in this process, under a cap on time and memory: `damage.py SEED COUNT`."""

import collections
import faulthandler
import json
import random
import resource
import sys

import numpy as np

import armnn
from tests.support.models import model_from

SECONDS_EACH = 60
MEMORY_BYTES = 4 * 2**30

CONVOLUTION = """(float[N, 2, 6, 6] x) => (float[N, 4] y) {
    c = Conv <pads=[1, 1, 1, 1], strides=[1, 1]> (x, w)  r = Relu(c)
    p = MaxPool <kernel_shape=[2, 2], strides=[2, 2]> (r)  s = Reshape(p, shape)
    g = Gemm <transB=1> (s, dense, bias)  y = Softmax <axis=1> (g) }"""
CONTROL_FLOW = """(float[N, 2, 6, 6] x) => (float[N, 2, 6, 6] y, float[?, ?, ?, ?] z) {
    yes = Constant <value = bool {1}> ()  n = Constant <value = int64 {3}> ()
    y = Loop(n, yes, x) <body = step (int64 i, bool go, float[N, 2, 6, 6] v)
        => (bool on, float[N, 2, 6, 6] u) {
        on = Identity(go)  u = Add(v, x) }>
    z = If(yes) <
        then_branch = a () => (float[?, ?, ?, ?] t) { t = Transpose <perm=[0, 1, 3, 2]> (y) },
        else_branch = b () => (float[?, ?, ?, ?] e) { e = Concat <axis=1> (x, y) }> }"""
WEIGHTS = {
    "w": np.ones((1, 2, 1, 1), np.float32),
    "shape": np.array([-1, 16]),
    "dense": np.ones((1, 16), np.float32),
    "bias": np.ones(1, np.float32),
}
ORIGINALS = [
    model.SerializeToString()
    for opset in (11, 21)
    for model in (
        model_from(CONVOLUTION, opset=opset, weights=WEIGHTS),
        model_from(CONTROL_FLOW, opset=opset),
    )
]


def damaged(generator):
    data = bytearray(generator.choice(ORIGINALS))
    for _ in range(generator.choice([1, 1, 1, 2, 4])):
        position = generator.randrange(len(data))
        how = generator.random()
        if how < 0.1:
            del data[position : position + generator.choice([1, 8, len(data)])]
        elif how < 0.5:
            data[position] = generator.randrange(256)
        else:
            data[position] ^= 1 << generator.randrange(8)
        if not data:
            break
    return bytes(data)


def outcome(data):
    try:
        with armnn.Session(data, ["SampleDynamic", "CpuRef"]) as session:
            session.run({"x": np.ones((1, 2, 6, 6), np.float32)})
    except armnn.ArmNNError as error:
        return "not recognized" if "cannot be handled" in str(error) else type(error).__name__
    return "result"


def main(first_seed, count):
    assert {outcome(data) for data in ORIGINALS} == {"result"}
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    faulthandler.enable()
    outcomes = collections.Counter()
    for seed in range(first_seed, first_seed + count):
        print("seed", seed, file=sys.stderr, flush=True)
        faulthandler.dump_traceback_later(SECONDS_EACH, exit=True)
        outcomes[outcome(damaged(random.Random(seed)))] += 1
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
