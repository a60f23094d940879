"""What each release stored opens whole, and gives the answers that it gave."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from release_cases import X, Y, answers, problem
from sklearn import clone

FOLDERS = sorted(Path(__file__).parent.glob("format_*"))
PICKLES = [path for folder in FOLDERS for path in sorted(folder.glob("*.pickle"))]
# A stored model is fitted anew, and so its parameters are identified, which they were
# not in the first release. Its probabilities and its stored results are unchanged.
CORRECTED = {"logit_local": {"params", "bse"}, "logit_full": {"bse"}}

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning"
)


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: path.stem)
def test_a_pickle_answers_the_same_and_again_once_saved_anew(path, load_release):
    stored = load_release(path)
    with np.load(path.parent / "answers.npz") as archive:
        expected = {
            key.partition(".")[2]: archive[key]
            for key in archive
            if key.partition(".")[0] == path.stem
        }
    again = pickle.dumps(stored)
    assert b"couplingopt." not in again
    for copy in stored, pickle.loads(again):
        numbers = answers(path.stem, copy)
        assert numbers.keys() == expected.keys()
        for key in numbers.keys() - CORRECTED.get(path.stem, set()):
            assert_allclose(
                numbers[key], expected[key], rtol=1e-7, atol=1e-10, err_msg=key
            )


@pytest.mark.parametrize("name", ["svc", "coupling_uncalibrated", "joint", "voting"])
def test_a_stored_classifier_can_be_fitted_again(name, load_release):
    stored = load_release(FOLDERS[0] / f"{name}.pickle")
    fresh = clone(stored).fit(X, Y)
    assert_allclose(stored.fit(X, Y).predict_proba(X), fresh.predict_proba(X))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_netcdf_result_opens_and_verifies(folder):
    stored, today = xr.load_dataset(folder / "result.nc"), problem().solve()
    assert set(stored.variables) <= set(today.variables)
    xr.testing.assert_allclose(stored.probability, today.probability, rtol=1e-9)
    assert stored.converged.all()
    assert problem().verify(stored).verified.all()
