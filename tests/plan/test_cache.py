"""The network cache, with a compiler that is really installed."""

import errno
import os
import re
import shutil
import subprocess
import sys
from importlib import import_module
from itertools import count
from pathlib import Path
from unittest.mock import patch
from uuid import uuid4

import numpy as np
import onnx
import pytest

import armnn
from armnn.ir.plan.cache import NetworkCache
from tests.support import toy_compiler
from tests.support.distributions import write_backend
from tests.support.models import model_from, new_backend, registry_with

_numbers = count()


def scaling(factor, size=300):
    text = "(float[N] x) => (float[?] y) { a = Relu(x)  y = Mul(a, w) }"
    return model_from(text, weights={"w": np.full(size, factor, np.float32)})


class Site:
    """A folder with the toy compiler under an id of its own, a model and a cache."""

    def __init__(self, folder, traits=""):
        self.folder, self.id = folder, f"Toy{next(_numbers)}"
        source = Path(toy_compiler.__file__).read_text().replace('"Toy"', repr(self.id))
        source = source.replace("load_options", f"{traits}load_options")
        self.installed = write_backend(folder / "site", self.id, source)
        self.cache, self.model, self.calls = (folder / n for n in ("cache", "m.onnx", "calls"))
        onnx.save(scaling(2), self.model)
        self.registry = armnn.backend_registry().copy()
        armnn.load_dynamic_backends(self.registry, paths=[folder / "site"], isolate="never")

    def start(self, model=None, backends=None, **keywords):
        """Return whether a session had to compile, and its first answer for 1."""
        self.calls.write_text("")
        keywords = {"cache": self.cache, "registry": self.registry} | keywords
        with armnn.Session(model or self.model, backends or [self.id, "CpuRef"], **keywords) as s:
            (answer,) = s.run({"x": [1]}).values()
        return "compile" in self.calls.read_text(), float(answer[0])

    def start_process(self, before=""):
        code = f"""if True:
            import os, sys, armnn
            sys.path.append({str(self.folder / "site")!r})
            {before}
            session = armnn.Session({str(self.model)!r}, [{self.id!r}, "CpuRef"])
            print(session.run({{"x": [1]}})["y"][0], "onnx" in sys.modules)"""
        variables = os.environ | {"ARMNN_NETWORK_CACHE": str(self.cache)}
        return subprocess.Popen(
            [sys.executable, "-B", "-c", code], stdout=subprocess.PIPE, text=True, env=variables
        )

    def said(self, before=""):
        return self.start_process(before).communicate()[0].strip()

    def entries(self):
        return sorted(self.cache.glob("*.armnn"))


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("TOY_CALLS", str(tmp_path / "calls"))
    monkeypatch.syspath_prepend(tmp_path / "site")
    yield (site := Site(tmp_path))
    if site.id in armnn.backend_registry():  # a load during the test has found it on the path
        armnn.backend_registry().deregister(site.id)


def test_the_first_start_saves_and_later_ones_load(site):
    assert [site.start() for _ in range(3)] == [(True, 2), (False, 2), (False, 2)]
    assert site.start(shutil.copy(site.model, site.folder / "moved.onnx")) == (False, 2)
    assert site.start(cache=False) == (True, 2)


@pytest.mark.parametrize("form", [onnx.ModelProto.SerializeToString, lambda m: m, armnn.load_model])
def test_a_model_in_memory_is_keyed_by_its_content(site, form):
    starts = [site.start(form(scaling(factor))) for factor in (2, 3, 2)]
    assert starts == [(True, 2), (True, 3), (False, 2)]


@pytest.mark.parametrize("size", [300, 300_000], ids=["small", "large"])
@pytest.mark.parametrize("is_external", [False, True], ids=["model", "weights"])
def test_a_file_that_changes_and_keeps_its_size_and_time_is_a_miss(site, size, is_external):
    onnx.save(scaling(2, size), site.model, save_as_external_data=is_external, location="w.bin")
    file = site.folder / "w.bin" if is_external else site.model
    assert [site.start(), site.start()] == [(True, 2), (False, 2)]
    status = file.stat()
    file.write_bytes(file.read_bytes().replace(b"\0\0\0\x40" * size, b"\0\0\x40\x40" * size))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert [site.start(), site.start()] == [(True, 3), (False, 3)]


def test_every_argument_is_in_the_key(site):
    variants = [
        {},
        {"options": {site.id: {"gain": 5.0}}},
        {"options": {site.id: {"anything": np.arange(2000)}}},
        {"options": {site.id: {"anything": np.arange(2000) % 1999}}},
        {"dims": {"N": 1}},
        {"hints": {"Relu_0": site.id}},
        {"trust": True},
        {"outputs": ["y"]},
        {"import_enabled": False},
        {"backends": [site.id, "SampleDynamic", "CpuRef"]},
    ]
    first = [site.start(**variant) for variant in variants]
    assert first == [(True, 10 if index == 1 else 2) for index in range(len(variants))]
    assert [site.start(**variant) for variant in variants] == [(False, y) for _, y in first]


def test_a_strict_start_from_the_cache_needs_no_compiler(site):
    site.start(strict=True)
    assert site.start(strict=True) == (False, 2)
    assert site.calls.read_text().split() == ["load"]


def test_another_target_is_a_miss(site, monkeypatch):
    site.start()
    monkeypatch.setenv("TOY_TARGET", "toy 2")
    assert [site.start(), site.start()] == [(True, 2), (False, 2)]


def test_a_backend_that_becomes_available_gets_its_layers(site, monkeypatch, caplog):
    monkeypatch.setenv("TOY_ABSENT", "1")
    assert [site.start(), site.start()] == [(False, 2), (False, 2)]
    assert caplog.text.count("there is no toy") == 2
    monkeypatch.delenv("TOY_ABSENT")
    assert site.start() == (True, 2)


def test_an_edit_to_the_backend_is_a_miss_in_the_next_process(site):
    assert [site.said(), site.said()] == ["2.0 True", "2.0 False"]
    file = site.installed.entry_file
    file.write_text(file.read_text().replace('"gain": 1.0', '"gain": 4.0'))
    assert site.said() == "8.0 True"


def test_what_cannot_be_keyed_is_not_cached(site, caplog):
    by_hand = new_backend(toy_compiler.Toy)
    for _ in range(2):
        assert site.start(backends=[by_hand.id, "CpuRef"], registry=registry_with(by_hand))[0]
        assert site.start(options={site.id: {"anything": object()}})[0]
    assert not site.entries()
    assert caplog.text.count("not cached") == 4


@pytest.mark.parametrize("where", [0, 0.02, 0.3, 0.6, 0.999, None])
def test_a_damaged_entry_costs_only_time(site, where):
    site.start()
    (entry,) = site.entries()
    content = bytearray(entry.read_bytes())
    if where is None:
        content.clear()
    else:
        content[int(where * len(content))] ^= 1
    status = entry.stat()
    entry.write_bytes(content)
    os.utime(entry, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert [site.start(), site.start()] == [(True, 2), (False, 2)]


def test_a_copied_cache_still_serves(site):
    site.start()
    copy = shutil.copytree(site.cache, site.folder / "copy", copy_function=shutil.copy)
    assert site.start(cache=copy) == (False, 2)


def test_a_folder_that_cannot_be_written_costs_only_time(site, caplog):
    assert site.start(cache=site.model / "under a file") == (True, 2)
    assert "not cached" in caplog.text


@pytest.mark.slow
def test_a_full_disk_a_kill_and_a_crowd_cost_only_time(site):
    site.said()
    NetworkCache(site.cache).clear()
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    assert site.said(full) == "2.0 True"
    assert not list(site.cache.iterdir())
    assert site.said("os.fsync = lambda file: os.kill(os.getpid(), 9)") == ""
    assert not site.entries()
    crowd = [site.start_process() for _ in range(4)]
    assert [child.communicate()[0].split()[0] for child in crowd] == ["2.0"] * 4
    assert site.said() == "2.0 False"


def test_the_entries_used_longest_ago_go_first(site, monkeypatch):
    site.start(scaling(1))
    (stranger := site.cache / f"{uuid4().hex}.armnn").write_bytes(bytes(100_000))
    size = NetworkCache(site.cache).entries()[0].size
    monkeypatch.setenv("ARMNN_NETWORK_CACHE_BYTES", str(size * 5 // 2))
    compiled = [site.start(scaling(factor))[0] for factor in (2, 1, 3, 1, 3, 2)]
    assert compiled == [True, False, True, False, False, True]
    assert site.start(scaling(1, size=10_000))[0]  # too large to keep, and it evicts nothing
    assert len(NetworkCache(site.cache).entries()) == 2
    NetworkCache(site.cache).clear()
    assert list(site.cache.iterdir()) == [stranger]


@pytest.mark.parametrize("form", [str, lambda file: {"tables": [file]}, lambda file: file.parent])
def test_a_file_that_an_option_names_is_in_the_key(site, form):
    (site.folder / "tables").mkdir()
    table, compiled = site.folder / "tables" / "gains", []
    for content in "1121":
        table.write_text(content)
        compiled.append(site.start(options={site.id: {"anything": form(table)}})[0])
    assert compiled == [True, False, True, False]


def test_a_module_that_is_imported_by_a_computed_name_is_covered(site, monkeypatch):
    module = site.folder / "site" / f"helper_of_{site.id}.py"
    module.write_text("")
    toy = type(site.registry.get_factory(site.id)())
    monkeypatch.setattr(toy, "get_optimizations", lambda _: import_module(module.stem) and [])
    assert [site.start(), site.start()] == [(True, 2), (False, 2)]
    module.write_text("fixed = True")
    assert site.start() == (True, 2)


@pytest.mark.parametrize(
    ("error", "is_cached"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), False),
        (MemoryError(), False),
        (RuntimeError("std::bad_alloc"), False),
        (armnn.UnsupportedLayerError("no such instruction"), True),
    ],
    ids=repr,
)
def test_a_compile_error_that_may_pass_is_a_warning_and_not_cached(site, error, is_cached, caplog):
    with patch.object(type(site.registry.get_factory(site.id)()), "compile", side_effect=error):
        assert site.start() == (False, 2)
    assert ("may be temporary" in caplog.text) != is_cached
    assert site.start() == (not is_cached, 2)


@pytest.mark.parametrize("when", ["read", "compiled", "checked"])
def test_weights_that_are_replaced_meanwhile_do_not_poison_the_entry(site, when, monkeypatch):
    onnx.save(scaling(2), site.model, save_as_external_data=True, location="w.bin")

    def deploy():
        np.full(300, 7, np.float32).tofile(site.folder / "w.bin")

    keywords = {"cache": site.cache, "registry": site.registry, "verify": True}
    with monkeypatch.context() as patches:
        if when == "read":
            read = np.fromfile
            patches.setattr(np, "fromfile", lambda *a, **k: (read(*a, **k), deploy())[0])
        elif when == "compiled":
            patches.setattr(type(site.registry.get_factory(site.id)()), "note", lambda *_: deploy())
        armnn.Session(site.model, [site.id, "CpuRef"], **keywords).close()
    with armnn.Session(site.model, [site.id, "CpuRef"], **keywords) as session:
        deploy()
        session.run({"x": [1]})
    assert site.start(verify=True)[1] == 7


@pytest.mark.parametrize("covers", [False, True])
def test_another_version_of_the_backend_is_another_target(tmp_path, monkeypatch, covers):
    monkeypatch.syspath_prepend(tmp_path / "site")
    site = Site(tmp_path, f"target_covers_version={covers}, ")
    code = f"""if True:
        import sys, armnn
        sys.path.append({str(site.folder / "site")!r})
        armnn.Session({str(site.folder / "m.armnn")!r}, strict=True)"""
    model = armnn.load_model(site.model)
    armnn.optimize(model, [site.id, "CpuRef"], registry=site.registry).save(site.folder / "m.armnn")
    (metadata,) = site.folder.glob("site/*.dist-info/METADATA")
    metadata.write_text(re.sub(r"(?m)^Version: .*", "Version: 77", metadata.read_text()))
    child = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ("backend version 77' here" in child.stderr) != covers
    assert (child.returncode == 0) == covers


def test_a_later_load_of_other_backends_leaves_the_target_as_it_is(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "site")
    site = Site(tmp_path)
    model = armnn.load_model(site.model)
    armnn.optimize(model, [site.id, "CpuRef"], registry=site.registry).save(site.folder / "m.armnn")
    armnn.load_dynamic_backends(site.registry, only="SampleDynamic")
    armnn.Session(site.folder / "m.armnn", registry=site.registry, strict=True).close()
