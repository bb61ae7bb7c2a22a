"""A backend's fingerprint changes with its code, and is None where that cannot be known."""

import os
import time

from armnn.plugins.registry.fingerprint import digest_files
from tests.support.distributions import Site, write_distribution

DEFINE = (
    "from armnn.plugins.registry.fingerprint import backend_fingerprint; "
    "of = lambda id: backend_fingerprint(armnn.backend_registry(), id)"
)


def test_it_follows_the_backends_files_and_the_distributions(tmp_path):
    site = Site(tmp_path)
    backend = site.install("Good", modules={"lazy/kernel.cl": "1"})

    def fingerprint(then=""):
        return site.run(f"{DEFINE}\nload()\n{then}\nanswer(of('Good'))")

    seen = [fingerprint()]
    assert fingerprint() == seen[0]
    (backend.package / "lazy" / "kernel.cl").write_text("2")
    seen.append(fingerprint())
    write_distribution(site.folder, "engine", version="2.0")
    seen.append(fingerprint())
    assert len(set(seen) - {None}) == 3

    own_kernel = "armnn.operation_registry().add_operation('Neg', 'Good', lambda x: x)"
    assert fingerprint(own_kernel) is None
    edit = f"import time; time.sleep(0.05); open({str(backend.entry_file)!r}, 'a').write(' ')"
    assert fingerprint(edit) is None


def test_the_cores_stays_when_cpu_ref_is_made_and_a_factory_by_hand_has_none(tmp_path):
    before, after, by_hand = Site(tmp_path).run(f"""
        {DEFINE}
        registry = armnn.backend_registry()
        before = of("CpuRef")
        registry.register("Mine", registry.get_factory("CpuRef")().__class__)
        answer([before, of("CpuRef"), of("Mine")])
    """)
    assert before
    assert (after, by_hand) == (before, None)


def test_it_follows_what_the_backend_imports_and_ignores_links_and_the_clock(tmp_path):
    site = Site(tmp_path)
    backend = site.install("Good", modules={"lazy.py": "def f():\n    import os, first as f\n"})
    (site.folder / "first.py").write_text("from second.inner import table")
    (site.folder / "second").mkdir()
    (inner := site.folder / "second" / "inner.py").write_text("table = 1")

    def fingerprint(then=""):
        return site.run(f"{DEFINE}\nload()\n{then}\nanswer(of('Good'))")

    before, file = fingerprint(), str(backend.entry_file)
    os.utime(file, (2**32, 2**32))  # as a board whose clock is behind sees it
    link = f"import os, time; time.sleep(0.02); os.link({file!r}, {str(tmp_path / 'link')!r})"
    assert fingerprint(link) == before
    inner.write_text("table = 2")
    assert fingerprint() not in (before, None)


def test_a_remembered_digest_follows_a_change_that_keeps_size_and_time(tmp_path, monkeypatch):
    monkeypatch.setenv("ARMNN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("armnn.plugins.registry.fingerprint._SETTLED_NS", 0)
    (file := tmp_path / "library.so").write_bytes(b"one")
    before, status = digest_files([str(file)]), file.stat()
    (memo,) = tmp_path.glob("cache/digests/*")
    memo.write_bytes(memo.read_bytes().replace(before.encode(), b"0" * 32))
    assert digest_files([str(file)]) == before
    time.sleep(0.02)
    file.write_bytes(b"two")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert digest_files([str(file)]) != before


def test_it_follows_the_other_members_of_a_namespace(tmp_path):
    site = Site(tmp_path)
    backend = site.install("Good")
    (namespace := site.folder / "acme").mkdir()
    backend.package.rename(namespace / backend.package.name)
    (entry_points,) = site.folder.glob("*.dist-info/entry_points.txt")
    entry_points.write_text(entry_points.read_text().replace("= ", "= acme."))
    seen = set()
    for source in ("table = 1", "table = 2"):
        (namespace / "common.py").write_text(source)
        seen.add(site.run(f"{DEFINE}\nload()\nanswer(of('Good'))"))
    assert len(seen - {None}) == 2
