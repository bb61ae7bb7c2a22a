import os
import shutil

from tests.support.distributions import entry_module, write_backend, write_distribution


def test_the_order_is_by_folder_and_then_by_distribution_name(site):
    site.install("Beta")
    write_backend(site.root / "second", "Alpha")
    assert list(site.start(paths=[str(site.folder), "second"]).statuses) == [
        "Beta",
        "Good",
        "Alpha",
    ]


def test_a_distribution_seen_twice_or_left_behind_by_pip_has_one_record(site):
    shutil.copytree(site.good.info, site.folder / "~rmnn_backend_good-0.9.dist-info")
    write_backend(site.root / "second", "Good", version="2.0")
    start = site.start(paths=[str(site.folder), "second", str(site.folder)])
    assert [(each["distribution_version"], each["status"]) for each in start.records] == [
        ("1.0", "loaded")
    ]


def test_of_two_versions_in_one_folder_the_one_installed_last_counts(site):
    os.utime(site.good.info / "METADATA", (1, 1))
    site.install("Good", version="0.5")
    assert site.start()["Good"]["distribution_version"] == "0.5"


def test_in_a_zip_file_which_is_then_replaced(site):
    archive = shutil.make_archive(site.root / "backends", "zip", site.folder)
    assert site.start(paths=[archive]).statuses == {"Good": "loaded"}
    assert site.start(paths=[archive]).processes == 0
    site.good.entry_file.write_text("import os; os.abort()")
    shutil.make_archive(site.root / "backends", "zip", site.folder)
    assert site.start(paths=[archive]).statuses == {"Good": "crashed"}


def test_installed_editable_through_a_path_or_an_import_hook(site):
    for name in ("bypath", "byhook"):
        write_distribution(site.folder, name, entry_points=f"[armnn.backends]\n{name} = {name}\n")
        (site.root / f"{name}-src").mkdir()
        (site.root / f"{name}-src" / f"{name}.py").write_text(entry_module(name))
    hooked = site.root / "byhook-src" / "byhook.py"
    (site.folder / "editable.pth").write_text(f"{site.root / 'bypath-src'}\nimport hook\n")
    (site.folder / "hook.py").write_text(
        "import importlib.util, sys\n"
        "class Finder:\n"
        "    def find_spec(self, name, path=None, target=None):\n"
        "        if name == 'byhook':\n"
        f"            return importlib.util.spec_from_file_location(name, {str(hooked)!r})\n"
        "sys.meta_path.append(Finder())\n"
    )
    application = "import site; site.addsitedir(SITE); answer(statuses(load()))"
    assert set(site.run(application).values()) == {"loaded"}
    hooked.write_text("import os; os.abort()")
    assert site.run(application) == {"Good": "loaded", "bypath": "loaded", "byhook": "crashed"}


def test_a_third_party_finder_is_asked_at_every_start(site):
    application = """
        import importlib.metadata, pathlib

        class Finder:
            def find_spec(self, *arguments): pass
            def find_distributions(self, context):
                folders = pathlib.Path("hidden").glob("*.dist-info")
                return map(importlib.metadata.PathDistribution, folders)

        sys.meta_path.append(Finder())
        answer(statuses(load()))
    """
    (site.folder / "found.py").write_text(entry_module("Found"))
    assert site.run(application) == {"Good": "loaded"}
    write_distribution(site.root / "hidden", "x", entry_points="[armnn.backends]\nFound = found")
    assert site.run(application) == {"Good": "loaded", "Found": "loaded"}
    assert site.start().statuses == {"Good": "loaded"}


def test_the_applications_own_metadata_calls_still_work(site):
    application = """
        import importlib.metadata as metadata
        load()
        assert "importlib_metadata" in sys.modules
        try:
            metadata.version("absent")
        except metadata.PackageNotFoundError:
            names = metadata.entry_points(group="armnn.backends").names
            answer([metadata.version("armnn-backend-good"), "Good" in names])
    """
    assert site.run(application) == ["1.0", True]


def test_metadata_is_read_by_its_specifications(site):
    site.install("Folded", requires=["armnn-core>=1.0,\n <9"])
    site.install("FoldedNewer", requires=["\n\tarmnn-core (>=1.0,\r\n\t>=9) ;\n os_name != 'x'"])
    (site.install("Spaced").info / "METADATA").write_text("name:\n  spaced \nVERSION: 2.0 \n")
    for name in ("One", "Two"):  # old tools did not replace the hyphens
        site.install(name).info.rename(site.folder / f"armnn-backend-{name}-1.0.dist-info")
    text = "\ufeff; a note\r\n[armnn.backends]\r\n# another\r\nIni =\r\n  armnn_backend_ini [gpu]"
    (site.install("Ini").info / "entry_points.txt").write_bytes(text.encode())
    start = site.start()
    others = dict.fromkeys(["Folded", "Good", "Ini", "One", "Spaced", "Two"], "loaded")
    assert start.statuses == others | {"FoldedNewer": "incompatible"}
    assert [start["Spaced"][key] for key in ("distribution", "distribution_version")] == [
        "spaced",
        "2.0",
    ]


def test_a_metadata_folder_in_upper_case_is_seen_also_by_a_warm_start(site):
    site.start()
    site.install("Upper").info.rename(site.folder / "ARMNN_BACKEND_UPPER-1.0.DIST-INFO")
    assert site.start().statuses == {"Good": "loaded", "Upper": "loaded"}
