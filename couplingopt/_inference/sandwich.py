"""Robust and clustered covariances, as statsmodels defines them.

The covariance is ``bread @ meat @ bread``. The bread is the inverse of the Hessian.
The meat adds up the outer products of the scores of independent units: rows, or
clusters of rows.
"""

from collections.abc import Mapping
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd
from scipy import sparse

from .._base.alignment import RowOrder, warn_if_indexes_differ
from .._base.arguments import check_choice, row_error
from .._base.arrays import Floats, Indices
from .._base.containers import Data, as_column, row_index, to_pandas
from .._base.messages import listing, warn, worded
from ..exceptions import IdentificationWarning

_COV_TYPES = {"nonrobust": "nonrobust", "hc0": "HC0", "cluster": "cluster"}
_CLUSTER_KEYS = "groups", "use_correction", "df_correction"


class CovarianceOptions(TypedDict):
    """The checked ``cov_type`` and ``cov_kwds``.

    ``groups`` numbers each row's cluster, with a column for each way of clustering.
    """

    cov_type: str
    groups: Indices | None
    use_correction: bool
    df_correction: bool


class MeatTerm(NamedTuple):
    """One term of the meat: ``factor · UᵀU``, where ``U = totals @ scores``."""

    factor: float
    totals: sparse.csr_array


def read_covariance(
    cov_type: str,
    cov_kwds: Mapping[str, object] | None,
    n_rows: int,
    order: RowOrder,
    *,
    strict: bool = True,
) -> CovarianceOptions:
    """Check the arguments of ``fit`` that choose the covariance.

    Groups are put in the ``order`` of the model's rows; ``strict`` is as there.
    """
    cov_type = _COV_TYPES.get(str(cov_type).lower(), cov_type)
    check_choice("cov_type", cov_type, tuple(_COV_TYPES.values()))
    keywords = {} if cov_kwds is None else cov_kwds
    if not isinstance(keywords, Mapping):
        raise ValueError('cov_kwds must be a dict, such as {"groups": groups}.')
    is_clustered = cov_type == "cluster"
    if unknown := [k for k in keywords if not is_clustered or k not in _CLUSTER_KEYS]:
        raise ValueError(
            f"cov_type={cov_type!r} does not take {listing(unknown)} in cov_kwds. "
            f"Only 'cluster' takes any: {listing(_CLUSTER_KEYS)}."
        )
    if is_clustered and keywords.get("groups") is None:
        raise ValueError(
            "cov_type='cluster' needs each row's cluster: cov_kwds={'groups': groups}."
        )
    groups = None
    if is_clustered:
        groups = _read_groups(keywords["groups"], n_rows, order, strict)
    return {
        "cov_type": cov_type,
        "groups": groups,
        "use_correction": bool(keywords.get("use_correction", True)),
        "df_correction": keywords.get("df_correction") in (None, True),
    }


def _count_units(options: CovarianceOptions, repeats: Floats) -> float:
    """Return the number of independent units; a row occurs ``repeats`` times."""
    if options["groups"] is None:
        return float(repeats.sum())
    return min(_count_clusters(way, repeats) for way in options["groups"].T)


def inference_df(options: CovarianceOptions, repeats: Floats, df_resid: float) -> float:
    """Return the degrees of freedom of t and F tests."""
    if options["groups"] is None or not options["df_correction"]:
        return df_resid
    return _count_units(options, repeats) - 1


def cov_option(cov_type: str) -> str:
    """Spell a ``cov_type`` as its user would choose it."""
    flags = {
        "nonrobust": "the default errors",
        "HC0": "--robust",
        "cluster": "--cluster",
    }
    return worded(python=f"cov_type={cov_type!r}", command=flags[cov_type])


def check_units(options: CovarianceOptions, repeats: Floats, n_params: float) -> bool:
    """Tell whether a sandwich has enough units, and warn if not.

    Scores sum to zero at the estimate, so a few units understate their variance.
    """
    if options["cov_type"] == "nonrobust":
        return True
    n_units = _count_units(options, repeats)
    is_clustered = options["groups"] is not None
    if is_clustered and n_units < 2:
        raise ValueError("Clustered errors need at least two groups; there is one.")
    if n_units >= max(30, n_params + 1 if is_clustered else 2 * n_params):
        return True
    warn(
        f"There are only {n_units:g} {'clusters' if is_clustered else 'rows'} for "
        f"{n_params:.4g} parameters, too few for {cov_option(options['cov_type'])}: "
        "the standard errors are likely to be too small. Use more, smaller "
        f"independent units, or {cov_option('nonrobust')}.",
        IdentificationWarning,
    )
    return False


def independent_units(
    options: CovarianceOptions, repeats: Floats, n_params: float
) -> list[MeatTerm]:
    """Return the terms of the meat, for scores of one occurrence of each row.

    ``n_params`` counts the identified parameters. Two-way clusters have three terms
    (Cameron, Gelbach and Miller, "Robust inference with multiway clustering").
    """
    groups = options["groups"]
    if groups is None:
        return [MeatTerm(1.0, sparse.diags_array(np.sqrt(repeats), format="csr"))]
    ways = [(1.0, way) for way in groups.T]
    if len(ways) == 2:
        both = groups[:, 0] * (groups[:, 1].max() + 1) + groups[:, 1]
        ways.append((-1.0, pd.factorize(both)[0]))
    terms, n_rows = [], repeats.sum()
    for factor, way in ways:
        if options["use_correction"]:
            size = _count_clusters(way, repeats)
            spare = n_rows - n_params
            factor *= size / (size - 1) * (n_rows - 1) / spare if spare > 0 else np.nan
        totals = sparse.csr_array((repeats, (way, np.arange(len(way)))))
        terms.append(MeatTerm(factor, totals))
    return terms


def meat(units: list[MeatTerm], scores: Floats | sparse.csr_array) -> Floats:
    """Return the estimated covariance of the scores' sum."""
    total = np.zeros((scores.shape[1],) * 2)
    for factor, totals in units:
        by_unit = totals @ scores
        product = by_unit.T @ by_unit
        total += factor * (product.toarray() if sparse.issparse(product) else product)
    return total


def _count_clusters(way: Indices, repeats: Floats) -> int:
    return int(np.count_nonzero(np.bincount(way, repeats)))


def _read_groups(groups: Data, n_rows: int, order: RowOrder, strict: bool) -> Indices:
    is_pair = isinstance(groups, list | tuple) and len(groups) == 2 != n_rows
    if is_pair and order.labels is None:
        cure = "Give the model's data their index, to match them to"
        warn_if_indexes_differ(groups[0], groups[1], "The two columns of groups", cure)
    ways = []
    for part in groups if is_pair else [groups]:
        if isinstance(part, Mapping):
            table = to_pandas(part)
            # The index that pandas makes up for plain columns is no label.
            is_plain = table.ndim == 2 and row_index(part) is None
            part = table.to_numpy(object) if is_plain else table
        ways += _columns(as_column(order.align(part, "groups", strict=strict)))
    if len(ways) not in (1, 2) or any(way.shape != (n_rows,) for way in ways):
        raise ValueError(
            f"groups must have one entry for each of the {n_rows} rows, in one column "
            f"or, for two-way clusters, in two; it has {len(ways)} of shape "
            f"{ways[0].shape if ways else ()}."
        )
    codes = np.column_stack([pd.factorize(way)[0] for way in ways])
    for row, _ in np.argwhere(codes < 0)[:1]:
        raise row_error(
            row, "groups is missing. Give the row a cluster, of its own if need be."
        )
    return codes


def _columns(table: Data) -> list[pd.Series | np.ndarray]:
    if isinstance(table, pd.Series | pd.DataFrame):
        return [column for _, column in pd.DataFrame(table).items()]
    # As objects, 1 and "1" stay apart and a missing value stays missing.
    cells = np.asanyarray(table, object if isinstance(table, list | tuple) else None)
    if isinstance(cells, np.ma.MaskedArray):
        cells = np.where(np.ma.getmaskarray(cells), np.array(None), cells.data)
    return list(cells.T) if cells.ndim == 2 else [cells]
