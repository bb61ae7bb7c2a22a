"""Every fault at once, between healthy backends, at a first start and at a later one."""

import pytest

from tests.support.accidents import ABORTED, CRASHED, SEGFAULT
from tests.support.distributions import Site, entry_module, write_distribution

BROKEN_STR = "class Odd(Exception):\n    def __str__(self): raise TypeError\nraise Odd"


def case(status, *words, **options):
    return status, words, options


def returns(function, value):
    return f"def {function}(): return {value}"


CASES = {
    "Missing": case("failed", "no_such_driver", "Install", before="import no_such_driver"),
    "Syntax": case("failed", "SyntaxError", "Reinstall", before="def ("),
    "Asserts": case("failed", "AssertionError: no device", before="assert 0, 'no device'"),
    "Exits": case("failed", "SystemExit: 3", before="import sys; sys.exit(3)"),
    "Unprintable": case("failed", "Odd", before=BROKEN_STR),
    "NoModule": case("failed", "nowhere", "Reinstall", target="nowhere"),
    "VersionRaises": case("failed", "get_version()", "Zero", after=returns("get_version", "1/0")),
    "HardExit": case("crashed", "exit status 0", "uninstall", before="import os; os._exit(0)"),
    "Aborts": case("crashed", ABORTED, before="import os; os.abort()"),
    "Segfault": case("crashed", CRASHED, before=SEGFAULT),
    "IdAborts": case("crashed", ABORTED, after="import os; get_backend_id = os.abort"),
    "Interrupts": case("crashed", "exit status 1", before="raise KeyboardInterrupt"),
    "Hangs": case("timed_out", "6 s", "timeout", before="import time; time.sleep(600)"),
    "NoVersion": case("invalid", "no get_version", after="del get_version"),
    "NoId": case("invalid", "no get_backend_id", after="del get_backend_id"),
    "NoFactory": case("invalid", "no backend_factory", "define", after="del backend_factory"),
    "NotCallable": case("invalid", "backend_factory is not", after="backend_factory = 5"),
    "Argument": case("invalid", "get_version()", "host", after="def get_version(host): pass"),
    "Keyword": case("invalid", "backend_factory()", "gpu", after="def backend_factory(*, gpu): 0"),
    "Function": case("invalid", "is a function", target="armnn_backend_function:backend_factory"),
    "NoObject": case("invalid", "absent", target="armnn_backend_noobject:absent"),
    "BadValue": case("invalid", "not-a module", target="not-a module"),
    "IdNone": case("invalid", "None", after=returns("get_backend_id", "None")),
    "IdEmpty": case("invalid", "''", after=returns("get_backend_id", "''")),
    "IdUnknown": case("invalid", "'Unknown'", after=returns("get_backend_id", "'Unknown'")),
    "IdComma": case("invalid", "'a,b'", after=returns("get_backend_id", "'a,b'")),
    "IdSpace": case("invalid", "'a b'", after=returns("get_backend_id", "'a b'")),
    "VersionText": case("invalid", "'1.0'", "tuple", api="1.0"),
    "VersionShort": case("invalid", "(1,)", api=(1,)),
    "VersionNegative": case("invalid", "(1, -1)", api=(1, -1)),
    "Priority": case("invalid", "PRIORITY", after="PRIORITY = 'high'"),
    "Api09": case("incompatible", "0.9", "1.2", "Upgrade armnn-backend-api09", api=(0, 9)),
    "Api199": case("incompatible", "1.99", "1.2", "Upgrade armnn-core", api=(1, 99)),
    "Api20": case("incompatible", "2.0", "1.2", api=(2, 0)),
    "Api11": case("loaded", api=(1, 1)),
    "Api12": case("loaded", api=(1, 2)),
    "Api90": case("incompatible", "9.0", "1.2", api=(9, 0), after="del backend_factory"),
    # It would be `crashed`, had anything imported it.
    "NeedsNewer": case("incompatible", ">=2", "1.2.0", requires=["Armnn_Core>=2"], before=SEGFAULT),
    "BadRequirement": case("invalid", "armnn-core>>1", requires=["armnn-core>>1"]),
    "OtherUnmet": case("loaded", requires=["absent>=1", "armnn-core-x>=9", "armnn-core[a]~=1.0"]),
    "ForExtra": case("loaded", requires=["armnn-core>=2; extra == 'next'"]),
    "Twin1": case("incompatible", source=entry_module("Twin", api=(2, 0))),
    "Twin2": case("loaded", source=entry_module("Twin")),
    "Twin3": case("duplicate", "armnn-backend-twin2", "Uninstall", source=entry_module("Twin")),
    "Usurper": case("duplicate", "CpuRef", "armnn-core", source=entry_module("CpuRef")),
    "Callables": case(
        "loaded",
        after="""
            import functools
            get_version = functools.partial(tuple, [1, 0])
            get_backend_id = functools.cache(get_backend_id)
            class backend_factory:
                def __init__(self, device=0, *rest, **options): pass
        """,
    ),
    "Object": case(
        "loaded",
        target="armnn_backend_object:plugin",
        source="""
            class Plugin:
                def get_version(self): return (1, 0)
                def get_backend_id(self): return "Object"
                def backend_factory(self): pass
            plugin = Plugin()
        """,
    ),
    "Reenters": case("loaded", before="import armnn; assert not armnn.load_dynamic_backends()"),
    "ReentersInThread": case(
        "loaded",
        before="""
            import armnn, concurrent.futures
            with concurrent.futures.ThreadPoolExecutor() as pool:
                assert not pool.submit(lambda: armnn.load_dynamic_backends()).result()
        """,
    ),
    "AFirst": case("loaded"),
    "ZLast": case("loaded"),
}

DAMAGED_ENTRY_POINTS = {
    "armnn-backend-noequals": (b"[armnn.backends]\nnonsense\n", []),
    "armnn-backend-nogroup": (b"nonsense\n", []),
    "mentions-group": (b"[armnn.backends]\nA = \xff\xfe\n", []),
    "requires-core": (b"\xff\xfe", ["armnn-core"]),
}


@pytest.fixture(scope="module")
def starts(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("faults"))
    for name, (_, _, options) in CASES.items():
        site.install(name, **options)
    for name, (content, requires) in {**DAMAGED_ENTRY_POINTS, "unrelated": (b"\xff", [])}.items():
        info = write_distribution(site.folder, name, requires=requires)
        (info / "entry_points.txt").write_bytes(content)
    (write_distribution(site.folder, "unrelated2") / "METADATA").write_bytes(b"\xff")
    (write_distribution(site.folder, "unrelated3", entry_points="[a]\nb") / "METADATA").unlink()
    (site.install("Garbled").info / "METADATA").write_bytes(b"\xff\xfe")
    (site.install("NoMetadata").info / "METADATA").unlink()
    (site.install("Nameless").info / "METADATA").write_text("Summary: nothing else\n")
    return site.start(timeout=6), site.start(timeout=6)


@pytest.mark.parametrize("name", CASES)
def test_status_and_reason(starts, name):
    status, words, _ = CASES[name]
    record = starts[0][name]
    assert record["status"] == status, record["reason"]
    assert [word for word in words if word not in record["reason"]] == []
    assert record["distribution"] == f"armnn-backend-{name.lower()}"


def test_a_later_start_reports_the_same(starts):
    assert starts[1].records == starts[0].records


def test_only_the_loaded_reach_the_registry(starts):
    for start in starts:
        loaded = [each["backend_id"] for each in start.records if each["status"] == "loaded"]
        assert start.registered == sorted(["CpuRef", *loaded])


@pytest.mark.parametrize("name", DAMAGED_ENTRY_POINTS)
def test_damaged_entry_points_of_ours_get_one_record(starts, name):
    assert starts[0][name]["status"] == "invalid"
    assert f"Reinstall {name}" in starts[0][name]["reason"]


def test_damaged_metadata_of_ours(starts):
    statuses = [starts[0][name]["status"] for name in ("Garbled", "NoMetadata", "Nameless")]
    assert statuses == ["invalid", "invalid", "loaded"]


def test_unrelated_damage_gets_no_record(starts):
    assert not [name for name in starts[0].statuses if name.startswith("unrelated")]
