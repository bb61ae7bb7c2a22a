"""With no keyword, an untrusted backend cannot make an answer wrong."""

import os
import signal
import threading
import time
from itertools import cycle
from pathlib import Path

import numpy as np
import onnx
import pytest
import threadpoolctl

import armnn
from armnn.verification import policy
from armnn.verification.referee import Referee
from tests.support import flawed
from tests.support.backends import Boxed, BoxFactory, add_boxed_kernel, with_handles
from tests.support.distributions import Site
from tests.support.models import floats, model_from, new_backend, registry_with
from tests.verification.compilers import editing_compiler, fuse_wrongly, long_chain

pytestmark = pytest.mark.usefixtures("default_check")

MODEL = "(float[n] x) => (float[n] y) { [neg] t = Neg(x)  [sub] y = Sub(x, t) }"
APPLICATION = """
    import logging, numpy as np
    warnings = []
    logging.getLogger("armnn").addFilter(lambda record: warnings.append(record.getMessage()))
    load()
    with armnn.Session({source!r}, **{keywords!r}) as session:
        results = [session.run({{"x": np.ones(n, "f")}})["y"].tolist() for n in {sizes!r}]
        assert results == [[2] * n for n in {sizes!r}], results
        has_checked = "armnn.verification.referee" in sys.modules
        answer([warnings, has_checked, {{p.layer: p.backend for p in session.placement}}])
"""


@pytest.fixture
def start(tmp_path):
    """Give a function that starts an application with the flawed backends installed."""
    site = Site(tmp_path)
    flawed.install(site.folder)
    site.environment["PYTHONPATH"] = str(Path(flawed.__file__).parents[2])
    site.environment["FLAWED_LOG"] = str(tmp_path / "log")
    site.environment.pop("ARMNN_VERIFY", None)
    onnx.save(model_from(MODEL), tmp_path / "m.onnx")

    def start(sizes, source="m.onnx", environment=None, **keywords):
        code = APPLICATION.format(source=source, keywords=keywords, sizes=sizes)
        return site.run(code, environment=environment)

    start.site = site
    return start


def wrong_from(size, backend="FlawedCompiler"):
    return {"backends": [backend, "CpuRef"], "options": {backend: {"wrong_from": size}}}


@pytest.mark.parametrize("cache", [False, "networks"])
def test_a_fault_on_the_second_shape_is_found_once_and_warned_of_in_each_process(start, cache):
    warnings, has_checked, placement = start([1, 3], cache=cache, **wrong_from(2))
    assert (has_checked, placement) == (True, {"neg": "FlawedCompiler", "sub": "CpuRef"})
    assert len(warnings) == 1
    assert "'sub' move from backend 'FlawedCompiler'" in warnings[0]

    (log := start.site.root / "log").write_text("")
    assert start([3], cache=cache, **wrong_from(2)) == [warnings, False, placement]
    assert log.read_text().split() == ([] if cache else ["compile"])


def test_another_model_target_or_option_is_checked_again(start):
    assert start([1], **wrong_from(9))[:2] == [[], True]
    assert start([1], **wrong_from(9))[:2] == [[], False]
    assert start([1], **wrong_from(1))[1]
    assert start([1], environment={"FLAWED_TARGET": "chip 2"}, **wrong_from(9))[1]
    onnx.save(
        model_from(MODEL.replace("t = Neg(x)", "t = Neg(x) u = Neg(t)")), start.site.root / "m.onnx"
    )
    assert start([1], **wrong_from(9))[1]


@pytest.mark.parametrize("cache", [False, "networks"])
def test_a_default_option_and_its_file_are_in_both_keys(start, cache, tmp_path):
    seen = []
    for name, content in ("a", "1"), ("a", "1"), ("a", "2"), ("b", "2"):
        (tmp_path / name).write_text(content)
        (log := tmp_path / "log").write_text("")
        variables = {"FLAWED_TABLE": str(tmp_path / name)}
        has_checked = start([1], environment=variables, cache=cache, **wrong_from(9))[1]
        seen.append((has_checked, "compile" in log.read_text()))
    assert seen == [(True, True), (False, not cache), (True, True), (True, True)]


def test_a_saved_network_is_checked_unless_it_was_compiled_with_a_sample(start, tmp_path):
    site, arguments = (
        start.site,
        ["-b", "FlawedCompiler", "--option", "FlawedCompiler.wrong_from=1"],
    )
    variables = {"PYTHONPATH": os.pathsep.join([site.environment["PYTHONPATH"], str(site.folder)])}
    np.save(tmp_path / "x.npy", floats(1, 2))
    for name, sample in ("plain.armnn", []), ("checked.armnn", ["-i", "x.npy"]):
        command = ["-m", "armnn", "compile", "m.onnx", *arguments, *sample, "-o", name]
        assert site.python(*command, environment=variables).returncode == 0
    for is_first in (True, False):
        warnings, has_checked, _ = start([2], "plain.armnn", strict=True)
        assert (len(warnings), has_checked) == (1, is_first)
    elsewhere = {"ARMNN_CACHE_DIR": str(tmp_path / "on a board")}
    assert start([2], "checked.armnn", elsewhere, strict=True)[:2] == [[], False]


def session_of(backend, model=MODEL, behind=("CpuRef",), **keywords):
    model = model_from(model) if isinstance(model, str) else model
    keywords.setdefault("registry", registry_with(backend))
    return armnn.Session(model, [backend.id, *behind], **keywords)


@pytest.fixture
def judged(monkeypatch):
    """Give a list that gets the input shapes of each comparison."""
    shapes, judge = [], Referee.judge

    def note(self, graph, inputs, *results):
        shapes.append([value.shape for value in inputs.values()])
        return judge(self, graph, inputs, *results)

    monkeypatch.setattr(Referee, "judge", note)
    return shapes


def test_a_step_is_checked_on_its_first_four_sets_of_shapes(judged):
    session = session_of(flawed.FlawedCompiler)
    for size in (1, 1, 2, 1, 3, 4, 4, 5):
        session.run({"x": np.ones(size, np.float32)})
    assert judged == [[(1,)], [(2,)], [(3,)], [(4,)]]


@pytest.mark.parametrize("model", [MODEL, MODEL.replace("[n]", "[2]")])
def test_a_warm_up_on_zeros_does_not_use_up_the_check(model, judged):
    session = session_of(flawed.FlawedCompiler, model)
    for value in (0, 0, 0, 1, 1):
        session.run({"x": floats(value, value)})
    assert len(judged) == 2

    options = {"FlawedCompiler": {"wrong_from": 1}}
    session = session_of(flawed.FlawedCompiler, model, options=options)
    for value in (0, 0, 1):
        assert session.run({"x": floats(value, value)})["y"].tolist() == [2 * value] * 2


def test_a_step_behind_a_wrong_one_is_checked_again():
    backend = new_backend()
    armnn.operation("Neg", target=backend.id)(lambda x: x.copy())
    armnn.operation("Sub", target=backend.id)(lambda a, b: b - a)  # right while `a` equals `b`
    assert session_of(backend).run({"x": [1]})["y"] == 2


def test_a_right_backend_compiles_once(tmp_path, monkeypatch):
    monkeypatch.setenv("FLAWED_LOG", str(tmp_path / "log"))
    session_of(flawed.FlawedCompiler).run({"x": [1]})
    assert (tmp_path / "log").read_text().split() == ["compile"]


@pytest.mark.parametrize("keywords", [{"trust": True}, {"verify": False}, "variable"])
def test_the_check_can_be_switched_off(keywords, monkeypatch):
    if keywords == "variable":
        monkeypatch.setenv("ARMNN_VERIFY", "0")
    keywords = {} if keywords == "variable" else keywords
    session = session_of(flawed.Flawed, options={"Flawed": {"wrong_from": 1}}, **keywords)
    assert session.run({"x": [1]})["y"] == -2


@pytest.mark.parametrize("backend", flawed.CLASSES)
def test_a_runtime_checks_too(backend):
    registry, options = registry_with(backend), {backend.id: {"wrong_from": 1}}
    model = armnn.load_model(model_from(MODEL))
    network = armnn.optimize(model, backend.id + ",CpuRef", registry=registry, options=options)
    with armnn.Runtime() as runtime:
        assert runtime.load_network(network).run({"x": [1]})["y"] == 2
        assert runtime.load_network(network, verify=False).run({"x": [1]})["y"] == -2


@pytest.mark.parametrize("verify", [None, True])
def test_a_step_that_did_not_run_is_checked_when_it_does(verify):
    text = """(float[1] x, bool c) => (float[1] a, float[1] b) { a = Neg(x)  b = If(c) <
        then_branch = t () => (float[1] u) { u = Sub(x, a) },
        else_branch = e () => (float[1] v) { v = Neg(a) }> }"""
    session = session_of(flawed.Flawed, text, options={"Flawed": {"wrong_from": 1}}, verify=verify)
    session.run({"x": [1], "c": True}, outputs=["a"])
    session.run({"x": [1], "c": False})
    assert session.run({"x": [1], "c": True})["b"] == 2


def test_a_backend_that_steps_in_is_checked_too(caplog):
    busy = new_backend()

    @armnn.operation("Sub", target=busy.id)
    def decline(a, b):
        raise armnn.RunDeclinedError("busy")

    registry, options = registry_with(busy, flawed.Flawed), {"Flawed": {"wrong_from": 1}}
    session = session_of(busy, behind=["Flawed"], registry=registry, options=options)
    assert session.run({"x": [1]})["y"] == 2
    assert "move from backend 'Flawed'" in caplog.text


def test_a_buffer_that_is_used_for_two_results_is_found():
    backend, buffer = new_backend(), np.empty(1, np.float32)
    armnn.operation("Neg", target=backend.id)(lambda x: np.negative(x, out=buffer))
    text = "(float[1] x, float[1] z) => (float[1] y) { a = Neg(x)  b = Neg(z)  y = Sub(a, b) }"
    assert session_of(backend, text).run({"x": [1], "z": [5]})["y"] == 4


def one_array():
    buffer = np.empty(2, np.float32)
    return lambda: buffer


def views_of_one_array():
    buffer = np.empty(8, np.float32)
    return lambda: buffer[:2]


def arrays_in_turn():
    return cycle([np.empty(2, np.float32) for _ in range(3)]).__next__


def memory_of_a_driver():
    memory = bytearray(8)
    return lambda: np.frombuffer(memory, np.float32)


@pytest.mark.parametrize(
    "buffers", [one_array, views_of_one_array, arrays_in_turn, memory_of_a_driver]
)
@pytest.mark.parametrize("layers", ["y = Neg(x)", "t = Neg(x)  y = Identity(t)"])
def test_a_later_run_does_not_overwrite_a_result(buffers, layers):
    backend, next_buffer = new_backend(), buffers()
    armnn.operation("Neg", target=backend.id)(lambda x: np.negative(x, out=next_buffer()))
    session = session_of(backend, f"(float[2] x) => (float[2] y) {{ {layers} }}")
    results = [session.run({"x": [n, n]})["y"] for n in range(1, 6)]
    assert [y[0] for y in results] == [-1, -2, -3, -4, -5]
    assert "reuses that buffer" in session.fallbacks[0].reason


@pytest.mark.parametrize("kernel", [np.copy, lambda x: x, lambda x: x[:], lambda x: x.copy()[:]])
def test_a_kernel_that_keeps_no_result_is_called_once(kernel):
    backend, calls = new_backend(), []
    armnn.operation("Identity", target=backend.id)(lambda x: calls.append(1) or kernel(x))
    session = session_of(backend, "(float[2] x) => (float[2] y) { y = Identity(x) }")
    assert session.run({"x": [1, 2]})["y"].tolist() == [1, 2]
    assert (len(calls), len(session.fallbacks)) == (1, 0)


def test_keeping_results_without_reusing_them_is_no_fault():
    backend, kept = new_backend(), []
    armnn.operation("Neg", target=backend.id)(lambda x: kept.append(-x) or kept[-1])
    session = session_of(backend)
    assert session.run({"x": [1]})["y"] == 2
    assert not session.fallbacks


class ReversingUploads(BoxFactory):
    def upload(self, array, handle):
        super().upload(array[::-1], handle)


class ReversingExports(BoxFactory):
    exports = "host"

    def export_tensor(self, handle):
        return handle.values[::-1].copy()


@pytest.mark.parametrize("factory", [BoxFactory, ReversingUploads, ReversingExports])
def test_a_wrong_transfer_is_found(factory):
    backend = new_backend(**with_handles(factory()))
    add_boxed_kernel(backend, "Neg", np.negative)
    session = session_of(backend)
    assert session.run({"x": [1, 2]})["y"].tolist() == [2, 4]
    assert len(session.fallbacks) == (factory is not BoxFactory)


def test_a_device_buffer_that_is_used_for_two_results_is_found():
    buffer = np.empty(1, np.float32)
    text = "(float[1] x) => (float[1] y) { a = Neg(x) b = Abs(x) y = Sub(b, a) }"
    backend = new_backend(**with_handles(BoxFactory()))
    armnn.operation("Neg", target=backend.id)(lambda x: Boxed(np.negative(x.values, buffer)))
    armnn.operation("Abs", target=backend.id)(lambda x: Boxed(np.abs(x.values, buffer)))
    assert session_of(backend, text).run({"x": [1]})["y"] == 2


def test_a_custom_operator_runs_once_and_is_no_warning(caplog):
    backend, calls = new_backend(), []
    armnn.operation("Twice", target=backend.id, domain="acme")(lambda x: calls.append(x) or x * 2)
    model = model_from("(float[1] x) => (float[1] y) { y = acme.Twice(x) }", domains=["acme"])
    assert session_of(backend, model).run({"x": [1]})["y"] == 2
    assert (len(calls), caplog.text) == (1, "")


@pytest.mark.parametrize(
    ("options", "factor", "moves"), [({}, 1.02, 1), ({"bits": 8}, 1.02, 0), ({"bits": 8}, -1, 1)]
)
def test_lower_precision_that_was_asked_for_is_no_fault(options, factor, moves):
    class Coarse(armnn.Backend, low_precision_options={"bits": [8]}):
        default_options = {"bits": 32}  # noqa: RUF012

    backend = new_backend(Coarse)
    armnn.operation("Neg", target=backend.id)(lambda x: -x * np.float32(factor))
    session = session_of(backend, options={backend.id: options})
    session.run({"x": [1, 2, 3]})
    assert len(session.fallbacks) == moves


@pytest.fixture
def slow_reference(give_cpu_ref):
    """Give a model whose layers take CpuRef until `may_end` is set, and a backend that is fast."""
    has_begun, may_end = threading.Event(), threading.Event()

    def wait(x):
        has_begun.set()
        may_end.wait(60)
        return x.copy()

    give_cpu_ref("Slow", wait)
    backend = new_backend()
    armnn.operation("Slow", target=backend.id, domain="tests")(np.copy)
    text = (
        "(float[1] x) => (float[1] y) <float[1] t> { [a] t = tests.Slow(x) [b] y = tests.Slow(t) }"
    )
    yield session_of(backend, model_from(text, domains=["tests"])), has_begun, may_end
    may_end.set()


def test_a_run_times_out_during_a_check_which_goes_on(slow_reference, judged):
    session, has_begun, may_end = slow_reference
    for _ in range(2):  # the second waits for its turn
        with pytest.raises(armnn.RunTimeoutError):
            session.run({"x": [1]}, timeout=0.05)
        assert has_begun.wait(60)
    may_end.set()
    assert session.run({"x": [1]})["y"] == 1
    assert len(judged) == 2  # one for each layer


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_during_another_threads_check_can_run(slow_reference):
    session, has_begun, may_end = slow_reference
    (thread := threading.Thread(target=session.run, args=[{"x": [1]}])).start()
    assert has_begun.wait(60)
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        may_end.set()
        os._exit(int(session.run({"x": [3]})["y"][0]))
    may_end.set()
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3


@pytest.fixture
def short_limit(monkeypatch):
    read = policy.Policy.read
    monkeypatch.setattr(
        policy.Policy, "read", lambda v: policy.Policy(None, 0.2) if v is None else read(v)
    )


def test_what_takes_too_long_is_one_warning(short_limit, slow_reference, caplog, judged):
    session, has_begun, may_end = slow_reference
    threading.Thread(target=lambda: (has_begun.wait(60), time.sleep(0.2), may_end.set())).start()
    for _ in range(3):
        assert session.run({"x": [1]})["y"] == 1
    assert len(judged) == 1
    (warning,) = caplog.messages
    assert "Layers 'a', 'b' on backend" in warning
    assert "not fully checked" in warning


def test_a_wrong_backend_keeps_no_unchecked_layer_when_time_runs_out(monkeypatch):
    backend, model = editing_compiler(fuse_wrongly), long_chain(1, 55)
    session, judge = session_of(backend, model), Referee.judge

    def use_up_the_time(self, *arguments):
        judgement = judge(self, *arguments)
        self._stop.cancel()
        return judgement

    monkeypatch.setattr(Referee, "judge", use_up_the_time)
    x = {"v0": floats(-2.5, -1, 0.5, 2.5, 3, -0.25)}
    np.testing.assert_array_equal(session.run(x)["y"], armnn.Session(model, "CpuRef").run(x)["y"])
    assert {placed.backend for placed in session.placement} == {"CpuRef"}


def test_an_interrupted_replacement_is_finished_by_the_next_run():
    is_armed = []

    class Interrupting(armnn.BackendContext):
        def after_unload_network(self, event):
            if event.network_id == first_network:
                is_armed.append(True)

        def before_load_network(self, event):
            loads.append(event.network_id)
            if is_armed and is_armed.pop():
                raise KeyboardInterrupt

    backend, loads = (
        new_backend(flawed.Flawed, create_backend_context=lambda *_: Interrupting()),
        [],
    )
    session = session_of(backend, options={backend.id: {"wrong_from": 1}})
    (first_network,) = loads
    with pytest.raises(KeyboardInterrupt):
        session.run({"x": [1]})
    assert session.run({"x": [1]})["y"] == 2


def test_a_check_uses_one_blas_thread_and_gives_the_others_back(monkeypatch):
    def blas_threads():
        libraries = threadpoolctl.ThreadpoolController().select(user_api="blas")
        return {library["num_threads"] for library in libraries.info()}

    seen, judge = [], Referee.judge
    monkeypatch.setattr(
        Referee, "judge", lambda *given: seen.append(blas_threads()) or judge(*given)
    )
    with threadpoolctl.threadpool_limits(2, "blas"):
        before = blas_threads()
        armnn.Session(model_from(MODEL), "OnnxRuntime").run({"x": floats(2)})
        assert (seen, blas_threads()) == ([{1}], before)
