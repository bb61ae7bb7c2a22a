"""A case folder that an earlier release's kit saved opens whole, and can be replayed."""

import json
import sys
from pathlib import Path

from armnn.testing.reproduction import read_case
from tests.support.venvs import run

# Release 1.1 saved this for a backend whose Add subtracted.
FOLDER = Path(__file__).with_name("case_folders") / "1.1"


def test_the_folder_of_release_1_1():
    case = read_case(FOLDER)
    assert (case.inputs["x0"], case.next_inputs["x0"]) == (-5.5, -3.5)

    replay = run(
        sys.executable, "-m", "armnn", "check", "SampleDynamic", "--replay", FOLDER, "--json"
    )
    assert json.loads(replay.stdout)["operators"]["Add"]["passed"] == 1
