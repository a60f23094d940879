"""Fixtures that run a test on each classifier of a kind."""

import pytest
from classifier_cases import CALIBRATED, LEARNERS
from sklearn import clone


@pytest.fixture(params=CALIBRATED)
def make(request):
    return CALIBRATED[request.param]


@pytest.fixture(params=LEARNERS)
def learner(request):
    return clone(LEARNERS[request.param])
