"""The sandwiches and linear hypotheses that both models share, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import couplingopt as co
from couplingopt._base.alignment import RowOrder
from couplingopt._inference import contrasts, sandwich

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(200, 3)), columns=["u", "v", "w"])
Y = RNG.random(200) < 0.5
GROUPS = RNG.integers(40, size=(200, 2))
NONE = np.empty((3, 0))
THREE_ROWS = co.BradleyTerry("wren", "lark", [3, 1, 2], [1, 2, 2])


@pytest.mark.parametrize(
    ("cov_type", "keywords"),
    [
        ("HC0", {}),
        ("cluster", {"groups": GROUPS[:, 0]}),
        ("cluster", {"groups": GROUPS[:, 0], "use_correction": False}),
        ("cluster", {"groups": GROUPS}),
    ],
)
def test_weighted_sandwiches_equal_those_of_repeated_rows(cov_type, keywords):
    repeats = np.arange(200) % 3
    rows = np.repeat(np.arange(200), repeats)
    repeated = {k: v[rows] if k == "groups" else v for k, v in keywords.items()}
    peer = sm.Logit(Y[rows], X.values[rows])
    peer = peer.fit(
        disp=0, cov_type=cov_type, **{"cov_kwds": repeated} if repeated else {}
    )
    scores = sm.Logit(Y, X.values).score_obs(peer.params)

    options = sandwich.read_covariance(cov_type, keywords, 200, RowOrder())
    meat = sandwich.meat(sandwich.independent_units(options, 1.0 * repeats, 3), scores)
    bread = np.linalg.inv(peer.model.hessian(peer.params))
    assert_allclose(bread @ meat @ bread, peer.cov_params())
    assert sandwich.inference_df(options, repeats, peer.df_resid) == getattr(
        peer, "df_resid_inference", peer.df_resid
    )


@pytest.mark.parametrize(
    ("cov_type", "keywords", "message"),
    [
        ("HC3", None, "cov_type must be one of"),
        ("cluster", None, "needs each row's cluster"),
        ("HC0", {"groups": [1, 2, 3]}, "does not take 'groups'"),
        ("cluster", {"group": [1, 2, 3]}, "does not take 'group'"),
        ("cluster", {"groups": [1, 2]}, "each of the 3 rows"),
        ("cluster", {"groups": ["p", None, "q"]}, "row 1 .*missing"),
        ("cluster", {"groups": np.ma.array([1, 2, 3], mask=[0, 0, 1])}, "row 2 "),
    ],
)
def test_bad_covariance_options(cov_type, keywords, message):
    with pytest.raises(ValueError, match=message):
        THREE_ROWS.fit(cov_type=cov_type, cov_kwds=keywords)


def test_too_few_clusters():
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": [*"aab"]}}
    with pytest.warns(co.IdentificationWarning, match="only 2 clusters"):
        THREE_ROWS.fit(**clustered)
    with pytest.raises(ValueError, match="at least two groups"):
        co.BradleyTerry("wren", "lark", [3, 1, 0], [1, 2, 0]).fit(**clustered)


@pytest.mark.parametrize("use_t", [False, True])
@pytest.mark.parametrize(
    "form", ["u = v", "u = 1, 2*v - w = 0.5", np.eye(3), (np.eye(3)[:2], [1, 2])]
)
def test_hypotheses_equal_statsmodels(form, use_t):
    peer = sm.Logit(Y, X).fit(disp=0, use_t=use_t)
    covariance = peer.cov_params().values
    estimates = contrasts.Estimates(
        peer.params.values, lambda r: r @ covariance @ r.T, peer.df_resid, NONE, NONE
    )
    hypothesis = contrasts.read_hypothesis(form, list(X))
    assert_allclose(
        estimates.t_test(hypothesis, use_t).summary_frame(),
        peer.t_test(form).summary_frame(),
    )
    ours = estimates.wald_test(hypothesis, use_t)
    theirs = peer.wald_test(form, scalar=True)
    assert_allclose([ours.statistic, ours.pvalue], [theirs.statistic, theirs.pvalue])


def test_a_convention_removes_restrictions_and_refuses_others():
    centre = np.eye(3) - 1 / 3
    estimates = contrasts.Estimates(
        np.array([1.0, 2, -3]), lambda r: r @ centre @ r.T, 9, np.ones((3, 1)), NONE
    )

    def run(test, form, estimates=estimates):
        return getattr(estimates, test)(contrasts.read_hypothesis(form, list(X)), False)

    joint = run("wald_test", np.eye(3))
    assert (joint.statistic, joint.df_denom) == (pytest.approx(14), 2)
    assert run("t_test", pd.Series({"w": -1, "u": 1})).effect == 4
    assert run("t_test", ("u = v", "u = w")).effect.tolist() == [-1, 4]
    with pytest.raises(ValueError, match="contradict"):
        run("wald_test", (np.eye(3), 1))
    for test in "t_test", "wald_test":
        with pytest.raises(ValueError, match="fixes its value"):
            run(test, "u + v + w = 0")
    blind = estimates._replace(undetermined=np.array([[1.0], [-1], [0]]))
    assert run("t_test", "u + v", blind).effect == 3
    with pytest.raises(ValueError, match="equally well"):
        run("t_test", "u = w", blind)
    with pytest.raises(ValueError, match="too few clusters"):
        run(
            "wald_test",
            "u, v",
            estimates._replace(covariance=lambda r: np.ones((2, 2))),
        )
    with pytest.raises(ValueError, match="names 'u', 'v', 'w'"):
        run("t_test", "u = x")
