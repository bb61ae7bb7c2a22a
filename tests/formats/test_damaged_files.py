"""A model with bytes cut or changed gives a result or an ArmNNError, and nothing else."""

import json
import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("first_seed", "count"), [(0, 3000), pytest.param(3000, 40_000, marks=pytest.mark.slow)]
)
def test_seeded_damage(first_seed, count, pytestconfig):
    child = subprocess.run(
        [sys.executable, "-m", "tests.formats.damage", str(first_seed), str(count)],
        cwd=pytestconfig.rootpath,
        # Each BLAS thread reserves address space, which would make the cap depend on the machine.
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert child.returncode == 0, child.stderr[-3000:]
    outcomes = json.loads(child.stdout)
    assert {"result", "ModelError", "ExecutionError"} <= set(outcomes)
    assert "not recognized" not in outcomes
