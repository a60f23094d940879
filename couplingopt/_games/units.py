"""Whether each parameter has enough independent units for a sandwich."""

import numpy as np
from scipy import sparse

from .._base.messages import listing
from .._inference.sandwich import CovarianceOptions, independent_units
from .rows import Rows, holds_game

_FEWEST_UNITS = 10


def thinly_measured(rows: Rows, options: CovarianceOptions) -> str | None:
    """Return a warning that names whatever appears in only a few units.

    Its own scores sum to zero, however many units the others have: a player with one
    row would seem to be known almost exactly.
    """
    starts, members = rows["starts"], rows["members"]
    teams = sparse.csr_array((np.ones(len(members), np.float32), members, starts))
    effects = np.c_[rows["ground"] != 0, rows["exog"] != 0]
    appears = [teams[rows["a"]] + teams[rows["b"]], sparse.csr_array(effects)]
    played = holds_game(rows)
    is_thin = np.zeros(teams.shape[1] + effects.shape[1], bool)
    for _, totals in independent_units(options, played, 0)[:2]:
        count = np.concatenate([_column_counts(totals @ part) for part in appears])
        is_thin |= (count > 0) & (count < _FEWEST_UNITS)
    if not is_thin.any():
        return None
    names = [*rows["players"], "home", *rows["exog_names"]]
    thin = listing(names[at] for at in np.flatnonzero(is_thin))
    return (
        f"Too few {'rows' if options['groups'] is None else 'clusters'} (under "
        f"{_FEWEST_UNITS} each) involve {thin}, so with "
        f"cov_type={options['cov_type']!r} their standard errors are likely to be "
        "too small. Add games, or use cov_type='nonrobust'."
    )


def _column_counts(matrix: sparse.csr_array) -> np.ndarray:
    return np.bincount(matrix.indices[matrix.data != 0], minlength=matrix.shape[1])
