"""The remembered results: used when nothing changed, and never when something did."""

import os
import shutil

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.support.distributions import Site, entry_module, write_distribution
from tests.support.processes import posix_only

ABORT = "import os; os.abort()"
HEAVY = {"numpy", "onnx", "pluggy", "packaging", "importlib_metadata", "subprocess"}


def test_a_warm_start_imports_nothing_heavy_and_starts_no_process(site):
    site.install("Fails", before="import no_such_driver")
    site.install("Invalid", after="def backend_factory(device): pass")
    site.install("Newer", requires=["armnn-core>=2"])
    cold, warm = site.start(), site.start()
    assert (cold.processes, HEAVY - set(cold.modules)) == (1, {"numpy", "onnx", "pluggy"})
    assert (warm.processes, HEAVY & set(warm.modules)) == (0, set())
    assert warm.records == cold.records


@posix_only
def test_an_edit_that_keeps_size_and_time_is_seen(site):
    helper = site.install("Edited", before="from . import helper", modules={"helper.py": "#" * 21})
    assert site.start().statuses["Edited"] == "loaded"
    file = helper.package / "helper.py"
    before = file.stat()
    file.write_text(ABORT)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size
    assert site.start().statuses == {"Edited": "crashed", "Good": "loaded"}


def test_an_edit_is_seen_in_code_that_came_from_bytecode(site):
    site.python("-m", "compileall", "site")
    site.start()
    site.good.entry_file.write_text(ABORT)
    assert site.start().statuses == {"Good": "crashed"}


@pytest.mark.parametrize("first", [None, "def ("], ids=["missing", "syntax error"])
def test_a_file_that_the_child_only_tried_to_import_is_watched(site, first):
    modules = {"helper.py": first} if first else {}
    backend = site.install("Tried", before="from . import helper", modules=modules)
    assert site.start().statuses["Tried"] == "failed"
    (backend.package / "helper.py").write_text(ABORT)
    assert site.start().statuses["Tried"] == "crashed"


def test_a_file_that_two_backends_share_is_watched_for_both(site):
    (site.folder / "common.py").write_text("")
    site.install("A", before="import common")
    site.install("B", before="import common")
    site.start()
    (site.folder / "common.py").write_text(ABORT)
    assert site.start().statuses == {"A": "crashed", "B": "crashed", "Good": "loaded"}


def test_a_crash_is_never_remembered_and_always_corrects_a_remembered_survival(site):
    site.install("Driver", before="import os\nif 'BROKEN' in os.environ: os.abort()")
    broken = {"BROKEN": "1"}
    assert site.start(environment=broken).statuses["Driver"] == "crashed"
    assert site.start().statuses["Driver"] == "loaded"
    assert site.start(environment=broken, isolate="always").statuses["Driver"] == "crashed"
    assert site.start(environment=broken).statuses["Driver"] == "crashed"


def test_a_time_out_is_remembered_for_ten_minutes(site):
    site.good.uninstall()
    site.install("Hangs", before="import time; time.sleep(600)")

    def children(minutes_later=0, timeout=0.2, **arguments):
        return site.run(f"""
            import time
            time.time = lambda now=time.time: now() + {60 * minutes_later}
            assert statuses(load(timeout={timeout}, **{arguments}))["Hangs"] == "timed_out"
            answer(len(processes))
        """)

    assert [children(), children(9)] == [1, 0]
    assert [children(isolate="always"), children(timeout=0.3), children(11)] == [1, 1, 1]


def test_a_damaged_or_unwritable_cache_only_costs_time(site):
    expected = site.start().records
    (file,) = site.cache.iterdir()
    whole = file.read_bytes()
    for content in (b"[]", whole[:-9], whole.replace(b"Good", b"Gold")):
        file.write_bytes(content)
        start = site.start()
        assert (start.records, start.processes) == (expected, 1)
    assert site.start(environment={"ARMNN_CACHE_DIR": str(file / "below")}).records == expected


def test_old_files_do_not_pile_up_and_those_of_others_stay(site):
    site.cache.mkdir()
    others = ["notes.json", "loader-settings-of-mine.json", f"loader-{0:016x}.json.bak"]
    for name in [*others, *(f"loader-{number:016x}.json" for number in range(100))]:
        (site.cache / name).touch()
        os.utime(site.cache / name, (1, 1))
    site.start()
    assert len(list(site.cache.iterdir())) < 30
    assert all((site.cache / name).exists() for name in others)
    assert site.start().processes == 0


def test_the_default_place_is_the_users_cache_folder(site):
    home = site.root / "home"
    site.start(environment={"ARMNN_CACHE_DIR": "", "XDG_CACHE_HOME": "", "HOME": str(home)})
    assert len(list(home.glob("**/armnn/*.json"))) == 1


CODE = st.sampled_from(["", ABORT, "raise OSError", "import dependency"])
NAMES = st.sampled_from(["A", "B"])
CHANGES = st.one_of(
    st.tuples(st.just("install"), NAMES, CODE),
    st.tuples(st.just("edit helper"), NAMES, CODE),
    st.tuples(st.just("edit id"), NAMES, st.sampled_from(["A", "B", "Unknown"])),
    st.tuples(st.just("edit requirement"), NAMES, st.sampled_from([">=1", ">=2"])),
    st.tuples(st.just("edit entry points"), NAMES, st.sampled_from(["", "damage", "Renamed"])),
    st.tuples(st.just("install dependency"), NAMES, st.sampled_from(["", ABORT])),
    st.tuples(st.just("remove"), NAMES, st.none()),
)


def apply(site, installed, step, kind, name, value):
    imports_helper = "from . import helper"
    if name in installed and kind in ("install", "remove"):
        installed.pop(name).uninstall()
    if kind == "install":
        options = {"before": imports_helper, "modules": {"helper.py": value}}
        installed[name] = site.install(name, version=f"1.{step}", **options)
    elif kind == "install dependency":
        write_distribution(site.folder, f"dependency{step}", files={"dependency.py": value})
    elif backend := installed.get(name):
        if kind == "edit helper":
            (backend.package / "helper.py").write_text(value)
        elif kind == "edit id":
            backend.entry_file.write_text(entry_module(value, before=imports_helper))
        elif kind == "edit requirement":
            text = f"Name: armnn-backend-{name}\nVersion: 1\nRequires-Dist: armnn-core{value}\n"
            (backend.info / "METADATA").write_text(text)
        else:
            line = f"{value} = {backend.package.name}" if value == "Renamed" else value
            (backend.info / "entry_points.txt").write_text(f"[armnn.backends]\n{line}\n")


@pytest.mark.parametrize("examples", [3, pytest.param(40, marks=pytest.mark.slow)])
def test_after_any_changes_a_warm_start_reports_what_a_cold_one_does(tmp_path_factory, examples):
    @settings(max_examples=examples, phases=[Phase.generate])
    @given(st.lists(CHANGES, min_size=4, max_size=5))
    def check(changes):
        site, installed = Site(tmp_path_factory.mktemp("changes")), {}
        for name in "AB":
            apply(site, installed, 0, "install", name, "")
        site.start()
        empty = site.root / "empty"
        for step, change in enumerate(changes, start=1):
            apply(site, installed, step, *change)
            cold = site.start(environment={"ARMNN_CACHE_DIR": str(empty)})
            assert site.start().records == cold.records
            shutil.rmtree(empty)

    check()
