"""A backend that was seen to survive, and is then broken by something outside its package."""

import ctypes
import errno
import os
import subprocess
import sys

import pytest

from armnn.plugins.loader.markers import Marker, find_abandoned_markers
from armnn.plugins.loader.probe_child import find_native_fault
from tests.support.processes import linux_only, wait_until

ABORTS = "#include <stdlib.h>\n__attribute__((constructor)) static void start(void) { abort(); }"
USE = """
    status = statuses(load())["Npu"]
    try:
        status == "loaded" and armnn.backend_registry().get_factory("Npu")()
    except armnn.BackendUnavailableError as error:
        status = "crashed" if "killed a child" in str(error) else str(error)
    answer([status, len(processes)])
"""
START = (
    "import armnn; armnn.load_dynamic_backends(paths='site');"
    "'Npu' in (r := armnn.backend_registry()) and r.get_factory('Npu')()"
)
in_both_places = pytest.mark.parametrize("place", ["import", "factory"])
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="builds ELF libraries")


def install_npu(site, place, code):
    code = f"import ctypes, os, time; {code}"
    factory = f"def backend_factory(): {code if place == 'factory' else 'pass'}"
    site.install("Npu", before=code if place == "import" else "", after=factory)


def build(path, source="", *flags):
    path.parent.mkdir(exist_ok=True)
    command = ["cc", "-shared", "-fPIC", "-o", path, "-x", "c", "-", "-x", "none", *flags]
    subprocess.run(command, input=source, text=True, check=True)


def markers(site):
    return list(site.cache.glob("*.running"))


@on_linux
@in_both_places
@pytest.mark.parametrize("update", ["rewritten", "relinked", "shadowed"])
@linux_only
def test_a_library_that_native_code_loads_is_watched(site, place, update):
    driver = site.root / "lib" / "libdriver.so"
    build(driver.with_suffix(".so.1"), "", "-Wl,-soname,libdriver.so")
    driver.symlink_to("libdriver.so.1")
    build(site.root / "lib" / "libengine.so", "", "-Wl,--no-as-needed", driver)
    (site.root / "first").mkdir()
    site.environment["LD_LIBRARY_PATH"] = f"{site.root / 'first'}:{driver.parent}"
    install_npu(site, place, "ctypes.CDLL('libengine.so')")
    assert [site.run(USE), site.run(USE)] == [["loaded", 2], ["loaded", 0]]

    if update == "rewritten":
        build(driver.with_suffix(".so.1"), ABORTS)
    elif update == "relinked":  # the old version stays on the disk
        build(driver.with_suffix(".so.2"), ABORTS)
        driver.unlink()
        driver.symlink_to("libdriver.so.2")
    else:
        build(site.root / "first" / "libdriver.so", ABORTS)
    assert site.run(USE)[0] == "crashed"


@on_linux
@linux_only
def test_another_library_path_has_results_of_its_own(site):
    build(site.root / "old" / "libdriver.so")
    build(site.root / "new" / "libdriver.so", ABORTS)
    install_npu(site, "import", "ctypes.CDLL('libdriver.so')")
    starts = [{"LD_LIBRARY_PATH": str(site.root / name)} for name in ("old", "new", "old")]
    results = [site.run(USE, environment=variables) for variables in starts]
    assert results == [["loaded", 2], ["crashed", 1], ["loaded", 0]]


@in_both_places
@pytest.mark.parametrize("death", ["os.abort()", "os._exit(0)"])
def test_after_a_host_has_died_the_backend_is_probed_again(site, place, death):
    install_npu(site, place, f"os.path.exists('broken') and {death}")
    assert site.run(USE) == ["loaded", 2]
    (site.root / "broken").touch()
    with pytest.raises((AssertionError, FileNotFoundError)):  # it dies before its answer
        site.run(USE)
    assert [site.run(USE)[0], site.run(USE)[0]] == ["crashed", "crashed"]
    assert not markers(site)
    (site.root / "broken").unlink()
    assert [site.run(USE)[0], site.run(USE)] == ["loaded", ["loaded", 0]]


@in_both_places
def test_a_start_in_progress_is_no_alarm_until_it_is_killed(site, place):
    waits = "os.environ.get('WAIT') and (open('waiting', 'w').close(), time.sleep(600))"
    install_npu(site, place, waits)
    site.run(USE)
    variables = {**site.environment, "WAIT": "1"}
    with subprocess.Popen([sys.executable, "-c", START], cwd=site.root, env=variables) as host:
        try:
            wait_until((site.root / "waiting").exists)
            assert len(markers(site)) == 1
            assert site.run(USE) == ["loaded", 0]
        finally:
            host.kill()
    assert [site.run(USE), site.run(USE)] == [["loaded", 1], ["loaded", 0]]


def test_a_hang_that_ctrl_c_ended_is_probed_again(site):
    install_npu(site, "import", "os.path.exists('hangs') and __import__('signal').raise_signal(2)")
    site.run(USE)
    (site.root / "hangs").touch()
    code = f"import signal; signal.signal(2, signal.default_int_handler); {START}"
    assert "KeyboardInterrupt" in site.python("-c", code).stderr
    (site.root / "hangs").unlink()
    assert site.run(USE) == ["loaded", 1]


def test_a_read_only_cache_folder_is_no_alarm(site):
    install_npu(site, "import", "pass")
    site.run(USE)
    # The tests may run as root, whom no permission stops.
    read_only = f"""
    def refuse(event, arguments):
        is_change = event == "os.remove" or (event == "open" and arguments[2] & os.O_CREAT)
        if is_change and str(arguments[0]).startswith({str(site.cache)!r}):
            raise OSError({errno.EROFS}, "Read-only file system")
    sys.addaudithook(refuse)"""
    assert [site.run(read_only + USE), site.run(read_only + USE)] == [["loaded", 0]] * 2


def test_an_exception_or_an_exit_is_no_death(site):
    install_npu(site, "factory", "os.path.exists('exits') and __import__('sys').exit(3)")
    site.run(USE)
    (site.root / "exits").touch()
    assert site.python("-c", START).returncode == 3
    assert not markers(site)


def test_a_marker_leaves_a_reused_descriptor_alone_and_is_no_alarm_in_its_own_process(tmp_path):
    cache_file = str(tmp_path / "loader.json")
    os.close(next_descriptor := os.open(os.devnull, os.O_RDONLY))
    with Marker(cache_file, "import", ["backend npu"]):
        assert find_abandoned_markers(cache_file) == {}
        os.close(next_descriptor)
        assert os.open(os.devnull, os.O_RDONLY) == next_descriptor
    os.close(next_descriptor)  # fails if the marker has closed it
    assert not list(tmp_path.iterdir())


@in_both_places
def test_an_access_violation_is_a_crash_also_where_windows_makes_it_an_exception(site, place):
    install_npu(site, place, "ctypes.string_at(8)")
    assert site.run(USE)[0] == "crashed"


def test_a_native_fault_is_found_behind_the_backends_own_error():
    error = ImportError("no driver")
    error.__cause__ = OSError("exception: access violation reading 0x00000008")
    assert find_native_fault(error) == "access violation reading 0x00000008"
    with pytest.raises(OSError, match="absent") as missing:
        ctypes.CDLL("absent")
    assert find_native_fault(missing.value) is None
