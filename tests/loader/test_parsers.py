"""The group `armnn.parsers`, which gets the same checks and protection as backends."""

import json
import os

import pytest

from tests.support.distributions import Site, installed_plugins, write_distribution, write_parser

LOAD = """
    from armnn.plugins.loader import load_parsers
    sys.path.append(SITE)
    report = load_parsers()
    results = {}
    for id, factory in report.factories.items():
        try:
            results[id] = factory()
        except armnn.BackendUnavailableError as error:
            results[id] = str(error)
    answer([{each.name: [each.status, each.reason] for each in report}, results, len(processes)])
"""
FAULTS = {
    "Aborts": ("crashed", "killed a child", "import os; os.abort()"),
    "Fails": ("failed", "no_such_library", "import no_such_library"),
    "Newer": ("incompatible", "1.99", "def get_version(): return (1, 99)"),
    "NoFactory": ("invalid", "no parser_factory()", "del parser_factory"),
    "NoId": ("invalid", "no get_parser_id()", "del get_parser_id"),
    "Twin": ("duplicate", "armnn-parser-sound", "def get_parser_id(): return 'Sound'"),
}


@pytest.fixture(autouse=True, scope="module")
def _without_installed_plugins():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ARMNN_DISABLE_BACKENDS", ",".join(installed_plugins()))
        yield


@pytest.fixture(scope="module")
def faulty_site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("parsers"))
    site.install("Good")
    write_parser(site.folder, "Sound")
    write_parser(site.folder, "Dies", "def parser_factory(): import os; os.abort()")
    for name, (_, _, code) in FAULTS.items():
        write_parser(site.folder, name, code)
    write_distribution(site.folder, "damaged", entry_points="[armnn.parsers]\nnonsense\n")
    return site


def test_the_sound_ones_give_factories_and_the_others_reasons(faulty_site):
    records, results, _ = faulty_site.run(LOAD)
    for name, (status, cause, _) in FAULTS.items():
        assert records[name][0] == status
        assert cause in records[name][1]
    assert records["damaged"][0] == "invalid"
    assert "Good" not in records
    assert results.pop("Sound") == "a parser of Sound"
    assert "killed a child" in results.pop("Dies")
    assert not results


def test_loading_backends_runs_no_parser(site):
    write_parser(site.folder, "Lazy", "open('imported', 'w').close()")
    assert site.start(strict=True).statuses == {"Good": "loaded"}
    assert not (site.root / "imported").exists()


def test_results_are_remembered_until_the_parser_changes(site):
    file = write_parser(site.folder, "Sound")
    assert [site.run(LOAD)[2], site.run(LOAD)[2]] == [2, 0]
    file.write_text("import os; os.abort()")
    assert site.run(LOAD)[0]["Sound"][0] == "crashed"


def test_a_module_that_is_a_backend_and_a_parser_is_probed_as_each(site):
    with (site.good.info / "entry_points.txt").open("a") as file:
        file.write("[armnn.parsers]\nBoth = armnn_backend_good\n")
    with site.good.entry_file.open("a") as file:
        file.write("import os\nparser_factory = os.abort\nget_parser_id = lambda: 'Good'\n")
    use_backend = """
    sys.path.append(SITE)
    assert armnn.load_dynamic_backends().loaded == ("Good",)
    armnn.backend_registry().get_factory("Good")()"""
    assert "killed a child" in site.run(use_backend + LOAD)[1]["Good"]


def test_the_command_lists_and_checks_parsers(faulty_site):
    variables = faulty_site.environment
    variables["PYTHONPATH"] = f"{faulty_site.folder}{os.pathsep}{variables.get('PYTHONPATH', '')}"
    result = faulty_site.python("-m", "armnn", "backends", "--check", "--json")
    records = {each["name"]: each for each in json.loads(result.stdout)}
    assert (records["Sound"]["parser_id"], records["Sound"]["backend_id"]) == ("Sound", None)
    assert [name for name, each in records.items() if each["usable"]] == ["Good", "Sound"]
    assert result.returncode == 1
    backends, _, parsers = faulty_site.python("-m", "armnn", "backends").stdout.partition("Parser")
    assert ("Sound" in backends, "Sound" in parsers) == (False, True)


def test_a_backend_of_api_1_2_may_name_its_model_format(site):
    site.install("Lite", api=(1, 2), after="MODEL_FORMAT = 'Flat'")
    site.install("Older", api=(1, 1), after="MODEL_FORMAT = 5")
    site.install("Wrong", api=(1, 2), after="MODEL_FORMAT = 5")
    assert site.run("""
        from armnn.plugins.registry.backends import get_model_format
        loaded, registry = load().loaded, armnn.backend_registry().copy()
        answer({id: get_model_format(registry, id) for id in loaded})
    """) == {"Good": None, "Lite": "Flat", "Older": None}
