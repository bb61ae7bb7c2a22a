import logging
import sys

import pytest

import armnn
from armnn.plugins.loader import find_rejection

LEAVES_A_MARK = "open('imported', 'w').close()"


def test_a_disabled_backend_is_imported_nowhere(site):
    for name in ("ByName", "ByDistribution", "ByVariable", "NotInOnly"):
        site.install(name, before=LEAVES_A_MARK)
    start = site.start(
        only=["GOOD", "byname", "ByDistribution", "ByVariable"],
        disable=["BYNAME", "Armnn_Backend.ByDistribution"],
        environment={"ARMNN_DISABLE_BACKENDS": " byvariable , "},
        strict=True,
    )
    assert sorted(start.statuses.values()) == ["disabled"] * 4 + ["loaded"]
    assert "ARMNN_DISABLE_BACKENDS" in start["ByVariable"]["reason"]
    assert not (site.root / "imported").exists()


def test_a_backend_that_was_disabled_is_tried_once_it_is_wanted(site):
    site.install("Bad", before="import os; os.abort()")
    assert site.start(disable="Bad").statuses == {"Bad": "disabled", "Good": "loaded"}
    assert site.start().statuses == {"Bad": "crashed", "Good": "loaded"}


def test_strict_raises_with_the_whole_report(site):
    site.install("Bad", api=(2, 0))
    message, statuses = site.run("""
        try:
            load(strict=True)
        except armnn.BackendLoadError as error:
            answer([str(error), statuses(error.report)])
    """)
    assert "armnn-backend-bad" in message
    assert statuses == {"Bad": "incompatible", "Good": "loaded"}


def test_priority_reaches_the_registry(site):
    site.install("Low", after="PRIORITY = -5")
    application = (
        "load(); answer(list(map(armnn.backend_registry().get_priority, ['Low', 'Good'])))"
    )
    assert site.run(application) == [-5, 0]


def test_warnings_and_rejections(site, caplog, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    site.install("Newer", requires=["armnn-core>=2"])
    registry = armnn.BackendRegistry()
    with caplog.at_level(logging.WARNING, "armnn"):
        armnn.load_dynamic_backends(
            registry, paths=[site.folder, site.root / "absent"], disable=["Good", "Godo"]
        )
    no_folder, no_match, refused = caplog.messages
    assert "absent" in no_folder
    assert "'Godo'" in no_match
    assert "Did you mean 'Good'" in no_match
    assert "incompatible" in refused
    assert sys.path[-1] == str(site.folder)
    assert find_rejection(registry.copy(), "Newer").status is armnn.LoadStatus.INCOMPATIBLE
    assert find_rejection(registry, "Other") is None


@pytest.mark.parametrize(
    "arguments",
    [{"isolate": True}, {"timeout": 0}, {"timeout": "5"}, {"only": 5}, {"paths": [5]}],
    ids=str,
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises(armnn.InvalidArgumentError, match=next(iter(arguments))):
        armnn.load_dynamic_backends(armnn.BackendRegistry(), **arguments)


def test_one_text_may_name_several(site):
    site.install("Other")
    assert set(site.start(disable="Good, Other,").statuses.values()) == {"disabled"}


def test_a_variable_sets_the_time_limit_unless_the_argument_does(site):
    site.good.uninstall()
    site.install("Hangs", before="import time; time.sleep(600)")
    variables = {"ARMNN_PROBE_TIMEOUT": " 0.2"}
    assert "within 0.2 s" in site.start(environment=variables)["Hangs"]["reason"]
    assert "within 0.3 s" in site.start(environment=variables, timeout=0.3)["Hangs"]["reason"]


@pytest.mark.parametrize("text", ["soon", "0", "-1", "nan"])
def test_a_bad_time_limit_names_its_variable(monkeypatch, text):
    monkeypatch.setenv("ARMNN_PROBE_TIMEOUT", text)
    with pytest.raises(armnn.InvalidArgumentError, match=f"ARMNN_PROBE_TIMEOUT .* '{text}'"):
        armnn.load_dynamic_backends(armnn.BackendRegistry())
