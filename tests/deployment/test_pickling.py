import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from operator import attrgetter
from pathlib import Path

import numpy as np
import onnx
import pytest

import armnn
from tests.support.models import model_from, registry_with

BACKENDS = ["SampleDynamic", "CpuRef"]


def spawned_pool(workers):
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))


def backends_used(placement):
    return [placed.backend for placed in placement]


def test_a_session_runs_in_a_spawned_pool(model_path, rows):
    batches = [{"x": batch} for batch in np.split(rows, 4)]
    with armnn.Session(model_path, BACKENDS) as session, spawned_pool(2) as pool:
        results = list(pool.map(session.run, batches))
        placement = pool.submit(attrgetter("placement"), session).result()
        with pytest.raises(armnn.InvalidArgumentError, match="missing"):
            pool.submit(session.run, {}).result()
    np.testing.assert_array_equal(np.concatenate([r["y"] for r in results]), (rows + 1).clip(0))
    assert backends_used(placement) == BACKENDS


def test_a_process_that_lacks_a_listed_backend_says_so(model_path, monkeypatch, capfd):
    with (
        armnn.Session(model_path, BACKENDS) as lenient,
        armnn.Session(model_path, BACKENDS, strict=True) as strict,
    ):
        monkeypatch.setenv("ARMNN_DISABLE_BACKENDS", "SampleDynamic")
        with spawned_pool(1) as pool:
            placement = pool.submit(attrgetter("placement"), lenient).result()
            with pytest.raises(armnn.BackendUnavailableError, match=r"SampleDynamic.*disabled"):
                pool.submit(pickle.loads, pickle.dumps(strict)).result()
    assert backends_used(placement) == ["CpuRef", "CpuRef"]
    assert "'SampleDynamic' was rejected by the loader (disabled)" in capfd.readouterr().err


@pytest.mark.parametrize("read", [onnx.load, armnn.load_model, Path.read_bytes])
def test_a_model_that_was_not_given_by_path_travels_in_the_pickle(read, model_path, rows):
    with armnn.Session(read(model_path), BACKENDS) as session:
        recipe = pickle.dumps(session)
    model_path.unlink()
    with pickle.loads(recipe) as copy:
        np.testing.assert_array_equal(copy.run({"x": rows})["y"], (rows + 1).clip(0))


def test_a_path_travels_as_an_absolute_path_without_the_weights(tmp_path, monkeypatch):
    model = model_from(
        "(float[9999] x) => (float[9999] y) { y = Add(x, w) }",
        weights={"w": np.ones(9999, np.float32)},
    )
    onnx.save(model, tmp_path / "model.onnx")
    monkeypatch.chdir(tmp_path)
    with armnn.Session("model.onnx", BACKENDS) as session:
        recipe = pickle.dumps(session)
    monkeypatch.chdir(tmp_path.parent)
    assert len(recipe) < 1000
    with pickle.loads(recipe) as copy:
        assert copy.run({"x": np.ones(9999)})["y"][0] == 2
    (tmp_path / "model.onnx").unlink()
    with pytest.raises(armnn.ModelError, match=r"model\.onnx"):
        pickle.loads(recipe)


def test_the_copy_keeps_the_keywords_and_outlives_the_original(model_path, rows):
    keywords = {"hints": {"add": "SampleDynamic"}, "dims": {"batch": 2}, "import_enabled": False}
    with armnn.Session(model_path, ["CpuRef", "SampleDynamic"], profile=True, **keywords) as first:
        copy = pickle.loads(pickle.dumps(first))
    with copy:
        copy.run({"x": rows[:2]})
        with pytest.raises(armnn.InvalidArgumentError, match=r"\[2, 4\]"):
            copy.run({"x": rows[:3]})
    assert backends_used(copy.placement) == BACKENDS
    assert [transfer.kind for transfer in copy.transfers] == ["copy"]
    assert copy.profile.events
    assert not first.profile.events


def test_a_session_with_its_own_registry_is_refused(model_path):
    with (
        armnn.Session(model_path, "CpuRef", registry=registry_with()) as session,
        pytest.raises(armnn.InvalidArgumentError, match="registry of its own"),
    ):
        pickle.dumps(session)


@pytest.mark.slow
def test_the_process_pool_example(examples, model_path, rows, tmp_path, monkeypatch):
    np.save(tmp_path / "rows.npy", rows)
    monkeypatch.setenv("ARMNN_BACKENDS", ",".join(BACKENDS))
    command = [sys.executable, examples / "process_pool.py", model_path, tmp_path / "rows.npy"]
    printed = subprocess.check_output(command, text=True)
    assert printed == f"y: shape (200, 4), mean {(rows + 1).clip(0).mean():.4f}\n"
