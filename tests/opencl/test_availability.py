"""Choosing a device, and machines on which there is none or little else is usual."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import armnn
from armnn_backend_opencl import get_queue
from tests.support.models import floats, model_from

RELU = "(float[2] x) => (float[2] y) { y = Relu(x) }"
PRELUDE = f"""
import os, sys, armnn, onnx.parser
model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 17]> g {RELU}')

def open_and_run(**options):
    with armnn.Session(model, ["OpenCl", "CpuRef"], options={{"OpenCl": options}}) as session:
        print(session.placement[0].backend, session.run({{"x": [-1, 2]}})["y"], flush=True)
"""


def run_python(code, **environment):
    """Return what the code prints, and what it logs. A variable set to `None` is removed."""
    variables = {k: str(v) for k, v in (os.environ | environment).items() if v is not None}
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines(), done.stderr


def require_pocl():
    if get_queue().device.platform.name != "Portable Computing Language":
        pytest.skip("this test steers PoCL, and the default device is another")


def test_the_device_option_takes_a_number_or_a_part_of_a_name():
    name = get_queue().device.name
    for device in [0, "0", name, name[2:9].swapcase()]:
        options = {"OpenCl": {"device": device}}
        with armnn.Session(model_from(RELU), ["OpenCl"], options=options) as session:
            assert session.run({"x": floats(-1, 2)})["y"].tolist() == [0, 2]


@pytest.mark.parametrize("device", [99, -1, "no such thing", 0.0, True, ["cpu"]])
def test_a_bad_device_option_lists_the_devices(device):
    with pytest.raises(armnn.InvalidArgumentError, match="has no device") as raised:
        armnn.Session(
            model_from(RELU), ["OpenCl", "CpuRef"], options={"OpenCl": {"device": device}}
        )
    assert get_queue().device.name.strip() in str(raised.value)


@pytest.mark.slow
def test_the_device_option_decides_where_the_buffers_are():
    require_pocl()
    code = """
        import pyopencl as cl
        from armnn_backend_opencl import get_queue

        class OnTheSecond(armnn.MemoryManager):
            def allocate(self, size, alignment):
                return cl.Buffer(get_queue(1).context, cl.mem_flags.READ_WRITE, size)

        armnn.backend_registry().register_allocator("OpenCl", OnTheSecond())
        open_and_run(device=1)
        try:
            open_and_run(device=0)
        except armnn.ExecutionError as error:
            print(error)
    """
    (second, first), _ = run_python(code, POCL_DEVICES="pthread pthread")
    assert second == "OpenCl [0. 2.]"
    assert "its allocator returned" in first


def test_later_sessions_build_nothing(monkeypatch):
    import pyopencl as cl

    armnn.Session(model_from(RELU), ["OpenCl"]).close()
    monkeypatch.delattr(cl, "Program")
    monkeypatch.delattr(cl, "Context")
    with armnn.Session(model_from(RELU.replace("2", "3")), ["OpenCl"]) as session:
        assert session.run({"x": floats(-1, 2, 3)})["y"].tolist() == [0, 2, 3]


def test_without_a_driver_it_is_skipped_and_says_what_to_install(tmp_path):
    printed, logged = run_python("open_and_run()", OCL_ICD_VENDORS=tmp_path)
    assert printed == ["CpuRef [0. 2.]"]
    assert "'OpenCl' is unavailable" in logged
    assert "apt install pocl-opencl-icd" in logged


def test_a_listed_device_that_builds_no_kernel_is_unavailable():
    printed, logged = run_python("open_and_run()", PYOPENCL_BUILD_OPTIONS="-Dfloat=broken")
    assert printed == ["CpuRef [0. 2.]"]
    assert "cannot build and run a kernel" in logged
    assert "apt install pocl-opencl-icd" in logged


@pytest.mark.slow
def test_layers_move_on_if_the_device_cannot_build_the_real_kernels():
    code = 'print(armnn.Session(model, ["OpenCl", "CpuRef"]).placement[0].declined)'
    (declined,), _ = run_python(code, PYOPENCL_BUILD_OPTIONS="-Dplace_of=0")
    assert "could not be opened with its kernels" in declined


@pytest.mark.slow
def test_a_driver_that_aborts_at_its_first_launch_spares_the_application(tmp_path):
    require_pocl()  # which needs `ld` on the PATH
    caches = {"POCL_CACHE_DIR": tmp_path / "pocl", "ARMNN_CACHE_DIR": tmp_path / "armnn"}
    printed, logged = run_python("open_and_run()", PATH=tmp_path, **caches)
    assert printed == ["CpuRef [0. 2.]"]
    assert "'OpenCl' is unavailable" in logged


@pytest.mark.slow
def test_without_pyopencl_it_says_what_to_install():
    printed, logged = run_python('sys.modules["pyopencl"] = None; open_and_run()')
    assert printed == ["CpuRef [0. 2.]"]
    assert "pip install pyopencl" in logged


@pytest.fixture
def read_only_home(tmp_path):
    (tmp_path / "home").touch()  # a file, in which not even root can make a folder
    (tmp_path / "tmp").mkdir()
    unset = dict.fromkeys(["XDG_CACHE_HOME", "POCL_CACHE_DIR", "ARMNN_CACHE_DIR"])
    return {"HOME": tmp_path / "home", "TMPDIR": tmp_path / "tmp", **unset}


def test_it_works_with_a_read_only_home(read_only_home):
    code = 'import pyopencl; open_and_run(); print("XDG_CACHE_HOME" in os.environ)'
    printed, logged = run_python(code, **read_only_home)
    assert (printed, logged) == (["OpenCl [0. 2.]", "False"], "")
    assert [p.name for p in read_only_home["TMPDIR"].iterdir()] == [f"armnn-opencl-{os.getuid()}"]


@pytest.mark.slow
def test_compiled_kernels_are_never_kept_where_others_can_write(read_only_home):
    folder = read_only_home["TMPDIR"] / f"armnn-opencl-{os.getuid()}"
    folder.mkdir()
    folder.chmod(0o777)
    printed, logged = run_python("open_and_run()", **read_only_home)
    assert printed == ["CpuRef [0. 2.]"]
    assert "Set XDG_CACHE_HOME" in logged


def test_a_forked_process_gets_an_error_and_does_not_hang():
    code = """
        session = armnn.Session(model, ["OpenCl"])
        session.run({"x": [1, 2]})
        if os.fork() == 0:
            open_and_run()
            try:
                session.run({"x": [1, 2]})
            except armnn.ExecutionError as error:
                print(error, flush=True)
            session.close()
            os._exit(0)
        assert os.wait()[1] == 0
        open_and_run()
    """
    (child, inherited, parent), logged = run_python(code)
    assert (child, parent) == ("CpuRef [0. 2.]", "OpenCl [0. 2.]")
    assert "'spawn'" in inherited
    assert "'spawn'" in logged


@pytest.mark.slow
@pytest.mark.parametrize(("required", "outcome"), [("", "1 skipped"), ("1", "1 error")])
def test_without_a_driver_the_tests_skip_unless_one_is_required(tmp_path, required, outcome):
    test = f"{__file__}::test_later_sessions_build_nothing"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", test],
        env=os.environ | {"OCL_ICD_VENDORS": str(tmp_path), "REQUIRE_OPENCL": required},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert outcome in done.stdout
    assert "pocl-opencl-icd" in done.stdout
