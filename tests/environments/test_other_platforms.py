"""The tests that matter there pass on an emulated Arm CPU, and on Windows under Wine."""

import sys

import pytest

from tests.support.venvs import REPOSITORY, plain_variables, run


@pytest.mark.slow
@pytest.mark.timeout(7200)
@pytest.mark.parametrize("platform", ["arm", "windows"])
def test_the_tests_pass_on(platform, tmp_path):
    tox = [sys.executable, "-m", "tox", "--workdir", tmp_path]
    run(*tox, "-e", platform, cwd=REPOSITORY, env=plain_variables())
