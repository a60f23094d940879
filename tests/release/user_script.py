"""A user's own functions and subclasses, which the stored pickles name.

Those pickles find them here, so none may move or change.
"""

import numpy as np

import couplingopt as co


def squared_kernel(A, B):
    return (1 + np.asarray(A) @ np.asarray(B).T / 4) ** 2


def hinge(scores):
    return np.maximum(scores, 0)


def odd_root(scores):
    return scores / np.sqrt(1 + scores**2)


def squared_error(r, plus, minus):
    import cvxpy as cp

    return cp.square(cp.multiply(1 - r, plus) - cp.multiply(r, minus))


def within_a_ball(p):
    import cvxpy as cp

    return [cp.square(p["fig"]) + cp.square(p["plum"]) <= 0.2, p["pear"] <= 0.7]


class MySVC(co.SVC):
    def fit(self, X, y):
        self.n_rows_ = len(X)
        return super().fit(X, y)


class MyCoupling(co.CouplingClassifier):
    pass


class MyGames(co.BradleyTerry):
    pass


class MyLogit(co.VotingFeatureLogit):
    pass


class MyProblem(co.CouplingProblem):
    pass


class MyCode(co.Code):
    pass
