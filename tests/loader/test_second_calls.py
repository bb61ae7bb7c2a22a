"""More than one load in a process, and what decorators leave behind."""

from tests.support.distributions import entry_module, write_backend, write_distribution


def declares(backend_id, extra_id):
    return f"""
        import armnn
        from armnn.plugins.registry import declare_operation

        declare_operation("Op", {backend_id!r}, lambda: __name__, None)

        @armnn.register_backend
        class Own: id = {backend_id!r}

        @armnn.register_backend
        class Extra: id = {extra_id!r}
    """


STATE = """
        def state(registry, *targets):
            from armnn.plugins.registry.operations import find_kernels as find
            kernels = [kernel() for target in targets for kernel, _ in find("Op", target)]
            return [registry.get_backend_ids_as_string(), kernels]
"""


def test_a_second_call_reports_the_same_and_starts_no_child(site):
    site.install("Fails", before="raise OSError('no driver')")
    site.install("Twin", entry_module("Good"))
    assert site.run("""
        first = list(load())
        factory = armnn.backend_registry().get_factory("Good")
        assert list(load()) == first
        assert armnn.backend_registry().get_factory("Good") is factory
        answer([statuses(first), len(processes)])
    """) == [{"Fails": "failed", "Good": "loaded", "Twin": "duplicate"}, 1]


def test_a_second_call_sees_what_was_installed_and_removed(site):
    write_backend(site.root / "new", "Added")
    write_backend(site.root / "new", "Bad", before="import os; os.abort()")
    assert site.run(f"""
        import shutil
        load()
        before = os.stat(SITE)
        shutil.copytree("new", SITE, dirs_exist_ok=True)
        shutil.rmtree({str(site.good.info)!r})
        os.utime(SITE, ns=(before.st_atime_ns, before.st_mtime_ns))  # all within one tick
        answer(statuses(load()))
    """) == {"Added": "loaded", "Bad": "crashed"}


def test_code_already_imported_stays_as_it_is(site):
    assert site.run(f"""
        load()
        open({str(site.good.entry_file)!r}, "w").write("import os; os.abort()")
        answer(load().loaded)
    """) == ["Good"]


def test_eight_threads_load_it_once(site):
    site.install("Slow", before="import os, time; time.sleep(0.2); os.mkdir(f'ran{os.getpid()}')")
    assert site.run("""
        from concurrent.futures import ThreadPoolExecutor
        service = armnn.ProfilingService()
        armnn.backend_registry().set_profiling_service(service)
        with ThreadPoolExecutor(8) as pool:
            loaded = list(pool.map(lambda _: load().loaded, range(8)))
        answer([loaded, len(processes), service.counters["backends_registered"]])
    """) == [[["Good", "Slow"]] * 8, 1, 2]


def test_nothing_stays_of_a_refused_backend(site):
    site.install("Newer", api=(2, 0), before=declares("Newer", "Extra1"))
    site.install("Raises", before=declares("Raises", "Extra2"), after="raise OSError")
    site.install("Twin", entry_module("Good", before=declares("Good", "Extra3")))
    application = """
        load(), load()
        answer(state(armnn.backend_registry(), "Newer", "Raises", "Good"))
    """
    assert site.run(STATE + application) == ["CpuRef, Good", []]


def test_declarations_follow_a_loaded_backend_through_unload_and_other_registries(site):
    site.install("Own", before=declares("Own", "Extra"))
    application = """
        registry, other = armnn.backend_registry(), armnn.BackendRegistry()
        report = load(strict=True)
        states = [state(registry, "Own")]
        report.unload()
        load(other, strict=True)
        states += [state(registry, "Own"), state(other, "Own")]
        load(strict=True)
        answer([*states, state(registry, "Own")])
    """
    kernels = ["armnn_backend_own"]
    assert site.run(STATE + application) == [
        ["CpuRef, Extra, Good, Own", kernels],
        ["CpuRef", kernels],
        ["Extra, Good, Own", kernels],
        ["CpuRef, Extra, Good, Own", kernels],
    ]


def test_a_duplicate_gets_its_declarations_once_it_wins(site):
    site.install("Twin", entry_module("Good", before=declares("Good", "Extra")))
    application = """
        load().unload()
        load(disable="Good")
        answer(state(armnn.backend_registry(), "Good"))
    """
    assert site.run(STATE + application) == ["CpuRef, Extra, Good", ["armnn_backend_twin"]]


def test_a_refused_backend_does_not_take_anothers_kernels_with_it(site):
    site.install("Owner", modules={"kernels.py": declares("Owner", "Extra")})
    site.install("Borrower", api=(2, 0), before="import armnn_backend_owner.kernels")
    application = """
        load()
        answer(state(armnn.backend_registry(), "Owner"))
    """
    assert site.run(STATE + application) == [
        "CpuRef, Extra, Good, Owner",
        ["armnn_backend_owner.kernels"],
    ]


def test_two_entry_points_of_one_package_keep_their_own_declarations(site):
    write_distribution(
        site.folder,
        "both",
        entry_points="[armnn.backends]\nNew = both.new\nOld = both.old\n",
        files={
            "both/__init__.py": "",
            "both/new.py": entry_module("Both", api=(2, 0), before=declares("Both", "Extra2")),
            "both/old.py": entry_module("Both", before=declares("Both", "Extra1")),
        },
    )
    application = """
        load()
        answer(state(armnn.backend_registry(), "Both"))
    """
    assert site.run(STATE + application) == ["Both, CpuRef, Extra1, Good", ["both.old"]]


def test_it_is_no_duplicate_of_itself_whoever_imports_its_decorators(site):
    site.install("Early", before=declares("Early", "Extra1"))
    site.install("Late", modules={"backend.py": declares("Late", "Extra2")})
    assert site.run("""
        sys.path.append(SITE)
        import armnn_backend_early
        report = load()
        import armnn_backend_late.backend
        answer(report.loaded)
    """) == ["Early", "Good", "Late"]


def test_ensure_loaded_loads_once_and_never_into_a_swapped_registry(site):
    assert site.run("""
        from armnn.plugins.loader import ensure_loaded
        sys.path.append(SITE)
        registry = armnn.backend_registry()
        with registry.swapped():
            ensure_loaded()
            seen = [len(registry)]
        ensure_loaded()
        seen.append("Good" in registry)
        registry.deregister("Good")
        ensure_loaded()
        answer([*seen, "Good" in registry])
    """) == [0, True, False]
