"""Tests of linear hypotheses, in models whose parameters are not all free."""

import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import linalg

from .._base.alignment import align_entries
from .._base.arrays import Floats, Indices, Mask
from .._base.messages import listing

if TYPE_CHECKING:
    from statsmodels.stats.contrast import ContrastResults

Restrictions = (
    str | Sequence[str] | Mapping[str, float] | ArrayLike | tuple[ArrayLike, ArrayLike]
)

# Relative to the terms of a sum, anything smaller is taken for rounding.
_NEGLIGIBLE = 1e-8


class Hypothesis(NamedTuple):
    """The restrictions ``matrix @ params == values``."""

    matrix: Floats
    values: Floats


class Estimates(NamedTuple):
    """The P parameters of a fit, with all that it takes to test them.

    Attributes
    ----------
    params : ndarray of shape (P,)
    covariance : callable
        Maps a matrix R to the covariance of ``R @ params``.
    df : float
        The degrees of freedom of t and F tests.
    fixed : ndarray of shape (P, f)
        Combinations that a convention holds constant, such as a sum of zero.
    undetermined : ndarray of shape (P, u)
        Directions that the data say nothing about, which a contrast must not see.
    refusal : str
        The message for a restriction, number ``{row}``, that does see one.
    """

    params: Floats
    covariance: Callable[[Floats], Floats]
    df: float
    fixed: Floats
    undetermined: Floats
    refusal: str = (
        "Restriction {row} (counting from 0) cannot be estimated: different values of "
        "it fit the data equally well. Test a contrast that the data determine."
    )

    def t_test(self, hypothesis: Hypothesis, use_t: bool) -> "ContrastResults":
        """Test each restriction on its own."""
        from statsmodels.stats.contrast import ContrastResults

        matrix, values = hypothesis
        (constant,) = np.nonzero(~self._free_part(matrix).any(axis=1))
        if len(constant):
            raise _fixed_by_convention(f"Restriction {constant[0]} (counting from 0)")
        effect = matrix @ self.params
        sd = np.sqrt(np.diag(self.covariance(matrix)))
        common = {"effect": effect, "sd": sd, "df_denom": self.df}
        if use_t:
            return ContrastResults(t=(effect - values) / sd, **common)
        return ContrastResults(
            statistic=(effect - values) / sd, distribution="norm", **common
        )

    def wald_test(
        self, hypothesis: Hypothesis, use_f: bool, scalar: bool = True
    ) -> "ContrastResults":
        """Test the restrictions jointly, not counting any that the rest imply."""
        from statsmodels.stats.contrast import ContrastResults

        rows = self._independent_rows(hypothesis)
        matrix, rank = hypothesis.matrix[rows], len(rows)
        covariance = self.covariance(matrix)
        variance = np.diag(covariance)
        is_regular = np.isfinite(covariance).all() and (variance > 0).all()
        if is_regular:
            sd = np.sqrt(variance)
            spectrum, axes = linalg.eigh(covariance / sd / sd[:, None])
        if not is_regular or spectrum[0] < 1e-12 * spectrum[-1]:
            raise ValueError(
                f"These {rank} restrictions cannot be tested jointly: their "
                "covariance is singular, as when there are too few clusters. Test "
                "fewer at once."
            )
        z = (matrix @ self.params - hypothesis.values[rows]) / sd
        chi2 = float(np.sum((z @ axes) ** 2 / spectrum))
        statistic = chi2 if scalar else np.array([[chi2]])
        if use_f:
            return ContrastResults(F=statistic / rank, df_denom=self.df, df_num=rank)
        return ContrastResults(statistic=statistic, df_denom=rank, distribution="chi2")

    def _free_part(self, matrix: Floats) -> Floats:
        """Refuse rows that cannot be estimated, and take out what convention fixes."""
        for row in np.flatnonzero(~is_estimable(matrix, self.undetermined))[:1]:
            raise ValueError(self.refusal.format(row=row))
        if not self.fixed.size:
            return matrix
        weights = linalg.lstsq(self.fixed, matrix.T)[0].T
        free = matrix - weights @ self.fixed.T
        is_bound = self.fixed.any(axis=1)
        size = np.abs(matrix[:, is_bound]).max(axis=1, keepdims=True)
        return np.where(is_bound & (np.abs(free) <= _NEGLIGIBLE * size), 0.0, free)

    def _independent_rows(self, hypothesis: Hypothesis) -> Indices:
        """Choose restrictions that imply all the others, or refuse a contradiction."""
        matrix, values = hypothesis
        free = self._free_part(matrix)
        if not free.any():
            raise _fixed_by_convention("The hypothesis")
        # Neither a parameter's unit nor a row's should decide the rank.
        free = free[:, free.any(axis=0)]
        free = free / np.abs(free).max(axis=0)
        length = np.linalg.norm(free, axis=1)
        length[length == 0] = 1.0
        triangle, order = linalg.qr((free / length[:, None]).T, mode="r", pivoting=True)
        rank = np.count_nonzero(np.abs(np.diag(triangle)) > _NEGLIGIBLE)
        kept, implied = order[:rank], order[rank:]
        mixture = linalg.solve_triangular(
            triangle[:rank, :rank], triangle[:rank, rank:]
        ).T
        excess = (matrix @ self.params - values) / length
        size = np.abs(matrix) @ (1 + np.abs(self.params)) / length
        allowed = 1e-6 * (size[implied] + np.abs(mixture) @ size[kept])
        if (np.abs(excess[implied] - mixture @ excess[kept]) > allowed).any():
            raise ValueError(
                "The restrictions contradict each other, or the convention that "
                "identifies the parameters, such as their sum of zero. No parameters "
                "meet them all."
            )
        return kept


def is_estimable(contrasts: Floats, undetermined: Floats) -> Mask:
    """Tell which contrasts, along the last axis, no ``undetermined`` column changes.

    A change is judged against the terms that it sums, so the answer is the same in any
    units of the parameters. A parameter that the data determine needs a row of zeros.
    """
    change = np.abs(contrasts @ undetermined).sum(axis=-1)
    terms = np.abs(contrasts) @ np.abs(undetermined).sum(axis=1)
    return change <= 1e-6 * terms


def read_hypothesis(
    r_matrix: Restrictions,
    names: Sequence[str],
    *,
    aliases: Mapping[str, object] | None = None,
    short: int | None = None,
) -> Hypothesis:
    """Read any of statsmodels' forms, or a pandas object labelled by ``names``.

    ``aliases`` gives, by name, another label that a pandas object may use. A matrix
    of ``short`` columns leaves out the later parameters.
    """
    from patsy import DesignInfo, PatsyError

    given: Any = r_matrix
    values: Any = None
    if isinstance(given, tuple):
        is_pair = len(given) == 2 and pd.api.types.is_list_like(given[0])
        given, values = given if is_pair else (list(given), None)
    if isinstance(given, pd.DataFrame):
        values = align_entries(values, given.index, "q", "R")
    if isinstance(given, pd.Series | pd.DataFrame):
        given = _by_name(given, names, aliases or {})
    try:
        if not isinstance(given, Mapping) and np.asarray(given).dtype.kind in "biuf":
            given = np.atleast_2d(np.asarray(given, float))
            if given.shape[1] == short:
                given = np.pad(given, ((0, 0), (0, len(names) - given.shape[1])))
        if values is not None:
            given = given, np.broadcast_to(np.ravel(values), len(given))
        read = DesignInfo(list(names)).linear_constraint(given)
    except (PatsyError, ValueError, TypeError) as error:
        raise ValueError(
            f"Cannot read the hypothesis: {error}\nWrite equations in the names "
            f"{listing(names)}, or give a matrix with {len(names)} columns."
        ) from None
    if not (np.isfinite(read.coefs).all() and np.isfinite(read.constants).all()):
        raise ValueError("The hypothesis holds a missing or infinite number.")
    return Hypothesis(read.coefs, read.constants.ravel())


def equation_names(
    labels: Iterable[object], kind: str, *, taken: Container[str]
) -> dict[str, object]:
    """Map a name that an equation can use to each label.

    A label that is taken, or reads as a number or an operator, becomes ``kind[label]``.
    """
    not_a_name = re.compile(r"[-+*/=,().\d\s]+|[-+]?[\d.]+[eE][-+]?\d+")
    names: dict[str, object] = {}
    for label in labels:
        name = str(label)
        while name in taken or name in names or not_a_name.fullmatch(name):
            name = f"{kind}[{name}]"
        names[name] = label
    return names


def _by_name(
    labelled: pd.Series | pd.DataFrame,
    names: Sequence[str],
    aliases: Mapping[str, object],
) -> Floats:
    """Put labelled coefficients in the parameters' order; the rest are zero."""
    frame = labelled.to_frame().T if isinstance(labelled, pd.Series) else labelled
    position = {aliases.get(name, name): at for at, name in enumerate(names)}
    position |= {name: at for at, name in enumerate(names)}
    if unknown := [label for label in frame.columns if label not in position]:
        if list(frame.columns) == list(range(frame.shape[1])):
            return frame.to_numpy(float)
        raise ValueError(f"{listing(unknown)} is not among the parameters.")
    matrix = np.zeros((len(frame), len(names)))
    np.add.at(matrix.T, [position[label] for label in frame], frame.to_numpy(float).T)
    return matrix


def _fixed_by_convention(subject: str) -> ValueError:
    return ValueError(
        f"{subject} cannot be estimated: the convention that identifies the "
        "parameters, such as a sum or a reference of zero, fixes its value. Test "
        "differences instead."
    )
