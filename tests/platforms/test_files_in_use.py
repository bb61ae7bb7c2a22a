"""Windows cannot delete a cache entry that a session has mapped. The cache works around it."""

import sys

import pytest
from click.testing import CliRunner

import armnn
from armnn.ir.plan.cache import NetworkCache
from armnn.tools.cli import main
from tests.support.models import floats, model_from

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="POSIX deletes a file in use")


def open_cached(op, folder):
    """The weights keep the entry mapped."""
    model = model_from(
        f"(float[4096] x) => (float[4096] y) {{ y = {op}(x, w) }}",
        weights={"w": floats(*range(4096))},
    )
    armnn.Session(model, ["CpuRef"], cache=folder).close()
    return armnn.Session(model, ["CpuRef"], cache=folder)


def test_clearing_removes_the_other_entries_and_names_the_one_in_use(tmp_path):
    with open_cached("Add", tmp_path) as session:
        (in_use,) = NetworkCache(tmp_path).entries()
        open_cached("Sub", tmp_path).close()
        result = CliRunner().invoke(main, ["cache", "clear", "--cache-dir", str(tmp_path)])
        assert result.exit_code == 0, result.output
        assert f"{in_use.path} is in use, and stays" in result.stderr
        assert f"Networks removed from {tmp_path}: 1 " in result.stdout
        assert list(tmp_path.iterdir()) == [in_use.path]
        assert session.run({"x": floats(*[1] * 4096)})["y"][2] == 3


def test_eviction_passes_over_the_entry_in_use(tmp_path, monkeypatch, caplog):
    with open_cached("Add", tmp_path):
        (in_use,) = NetworkCache(tmp_path).entries()
        monkeypatch.setenv("ARMNN_NETWORK_CACHE_BYTES", str(int(2.5 * in_use.size)))
        open_cached("Sub", tmp_path).close()
        older = {entry.path for entry in NetworkCache(tmp_path).entries()}
        open_cached("Mul", tmp_path).close()
        left = {entry.path for entry in NetworkCache(tmp_path).entries()}
    assert (len(left), left & older) == (2, {in_use.path})
    assert not caplog.records
