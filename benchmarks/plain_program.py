"""An onnxruntime program that knows nothing of armnn. `benchmarks.existing_programs` starts it.

It prints the time of its first answer, its peak memory, and a checksum of that answer.
"""

import sys
import time
import zlib

import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
answer = session.run(None, dict(np.load(sys.argv[2])))[0]
now = time.monotonic()
with open("/proc/self/status") as status:  # noqa: PTH123
    peak = next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))
print(now, peak, zlib.crc32(answer.tobytes()))
