"""The declared lower bounds are true."""

import sys

import pytest

from tests.support.venvs import REPOSITORY, plain_variables, run


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_the_tests_pass_with_each_dependency_at_its_lower_bound(tmp_path):
    tox = [sys.executable, "-m", "tox", "--workdir", tmp_path]
    run(*tox, "-e", "lowest", cwd=REPOSITORY, env=plain_variables())
