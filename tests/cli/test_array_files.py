import zipfile

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from armnn.ir.array_files import read_arrays, stored_name, write_arrays

PIECES = st.sampled_from(["/", "\\", ".", "..", "%", "%2F", "%2E", "%25", "a", "\n"])


@given(st.sets(st.lists(PIECES, min_size=1, max_size=5).map("".join), min_size=1, max_size=8))
@example({"../../x", "/etc/x", "%2Fetc/x", "a/../../b", "..\\x", "ends."})
def test_no_member_leads_out_of_its_folder_and_every_name_comes_back(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "names.npz"
    arrays = {name: np.array(number) for number, name in enumerate(sorted(names))}
    write_arrays(path, arrays)
    with zipfile.ZipFile(path) as archive:
        assert not [m for m in archive.namelist() if ".." in m or m.startswith(("/", "\\"))]
    assert read_arrays(path) == arrays


@pytest.mark.parametrize("name", ["y", "input:0", "model/dense.1/out", "100%"])
def test_a_harmless_name_is_kept(name):
    assert stored_name(name) == name


def test_names_are_read_as_numpy_wrote_them(tmp_path):
    arrays = {"/encoder/out": np.array(1), "a%2Fb": np.array(2)}
    np.savez(tmp_path / "theirs.npz", **arrays)
    assert read_arrays(tmp_path / "theirs.npz") == arrays
