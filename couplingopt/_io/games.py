"""Files of games between players or teams."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from .crosstable import find_crosstable, read_crosstable
from .fixtures import Fixtures, GameOptions
from .form import Form, Source
from .formats import open_table
from .messages import counted, log, quote
from .roles import ROLES, SIDES, is_games_header
from .sides import Sides


def read_games(
    path: Source,
    *,
    side_a: str | None = None,
    side_b: str | None = None,
    wins_a: str | None = None,
    wins_b: str | None = None,
    winner: str | None = None,
    loser: str | None = None,
    score_a: str | None = None,
    score_b: str | None = None,
    score: str | None = None,
    draws: str | None = None,
    home: str | None = None,
    outcomes: Mapping[object, str] | None = None,
    covariates: Sequence[str] = (),
    cluster: str | None = None,
    team_separator: str | None = "+",
    exact_names: bool = False,
    skip_self_play: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    missing: Sequence[str] = (),
    progress: bool = False,
) -> pd.DataFrame:
    r"""Read the results of games, ready for ``BradleyTerry(**games)``.

    The file has the columns ``winner, loser``, or it has ``side_a, side_b`` and a
    result: ``wins_a, wins_b``, or ``winner``, or ``score_a, score_b``, or ``score``.
    Usual synonyms, such as ``player1`` or ``home_goals``, are recognised. So are a
    square table of each row's wins over each column, and chess games in PGN.

    Parameters
    ----------
    path : str, path or open file
        ``"-"`` is standard input.
    side_a, side_b, winner, loser : str, optional
        The column for each role, by name or by position from 1.
    wins_a, wins_b, draws : str, optional
        The columns that count games.
    score_a, score_b, score : str, optional
        The columns of goals or points, or one column of cells such as ``2-1``. The
        row is one game, which the higher score wins.
    home : str, optional
        The column that holds +1, 0 and -1, or the name of the side at home. It may be
        one of the sides' columns.
    outcomes : mapping, optional
        What cells of ``winner`` or ``score`` mean: ``"a"``, ``"b"``, ``"draw"`` or
        ``"skip"``. For example ``{0: "a", 1: "b"}``.
    covariates : sequence of str, optional
        Columns of numbers to keep, for ``exog``. ``"x - y"`` is the difference of two.
    cluster : str, optional
        A column of names to keep, for the ``groups`` of clustered standard errors.
    team_separator : str or None, default "+"
        What joins the players of a team. With None every name is one player.
    exact_names : bool, default False
        Whether to accept a name that occurs once and differs from a frequent one only
        by case or punctuation.
    skip_self_play : bool, default False
        Whether to skip the rows in which a side meets itself, and not refuse them.
    sheet, encoding, delimiter, decimal, header, missing, progress
        As for :func:`read_predictions`, which reads the same kinds of file.

    Returns
    -------
    pandas.DataFrame
        A row for each row with a result; rows are never merged. The columns are
        ``side_a``, ``side_b``, ``wins_a`` and ``wins_b``, and ``draws`` and ``home``
        where the file has them. A side is a text, or a tuple of texts. ``covariates``
        and ``cluster`` follow, named as they were given: ``pop`` them before ``**``.

    Raises
    ------
    ValueError
        If the file is wrong or ambiguous. The message names the cell.

    Examples
    --------
    >>> import couplingopt as co
    >>> import io
    >>> co.read_games(io.StringIO("Winner,Loser\nwren,rook\nrook+lark,wren"))
             side_a side_b  wins_a  wins_b
    0          wren   rook     1.0     0.0
    1  (rook, lark)   wren     1.0     0.0
    """
    form = Form(sheet, encoding, delimiter, decimal, header, missing, progress)
    named = (side_a, side_b, wins_a, wins_b, winner, loser)
    stated = zip(ROLES, (*named, score_a, score_b, score, draws, home), strict=True)
    options = GameOptions(
        {role: str(name) for role, name in stated if name is not None},
        outcomes or {},
        [covariates] if isinstance(covariates, str) else list(map(str, covariates)),
        None if cluster is None else str(cluster),
        team_separator,
        exact_names,
        skip_self_play,
    )
    return load_games(path, form, options)


def load_games(source: Source, form: Form, options: GameOptions) -> pd.DataFrame:
    """Read games, given what the user has stated about them."""
    is_header = partial(is_games_header, named=options.columns)
    with open_table(source, form, is_header) as table:
        if not options.columns and (square := find_crosstable(table)):
            if options.covariates or options.cluster or options.outcomes:
                raise ValueError("a square table has only wins, and no other columns.")
            pair, counts = read_crosstable(table, square)
            sides = Sides(pair, [], options.team_separator)
            return _frame(sides, counts, pair[0].where, form, options)
        rows = Fixtures(table, options)
        columns = rows.results(form.missing) | rows.home()
        unused = np.isnan(columns["wins_a"])
        for name, values in rows.kept(unused, form.missing).items():
            if name in (*SIDES, *columns):
                raise ValueError(
                    f"{quote(name)} names a column of the games already. Give the "
                    "column's position instead."
                )
            columns[name] = values
        games = _frame(rows.sides, columns, table.where, form, options)
        rows.report()
        return games


def _frame(
    sides: Sides,
    columns: Mapping[str, np.ndarray],
    where: Callable[[int], str],
    form: Form,
    options: GameOptions,
) -> pd.DataFrame:
    """Return the arguments of ``BradleyTerry``, without the rows that hold no game."""
    sides.check_names(form.missing, options.exact_names)
    unplayed = np.isnan(columns["wins_a"])
    # R's table() lists each player against themself, with no games.
    played = (columns["wins_a"] > 0) | (columns["wins_b"] > 0)
    played |= columns.get("draws", 0) > 0
    alone = sides.self_play(~played | options.skip_self_play)
    if (unplayed | alone).all():
        raise ValueError("no game between two sides has a result.")
    for skipped, note in (
        (unplayed, "Skipped {} with no result"),
        (alone & played, "Skipped {} of a side against itself"),
    ):
        if skipped.any():
            first = where(int(skipped.argmax()))
            log.warning(f"{note.format(counted(skipped.sum(), 'row'))}, first {first}.")
    games = pd.DataFrame({**sides.columns(), **columns}, copy=False)
    if (left_out := unplayed | alone).any():
        return games[~left_out].reset_index(drop=True)
    return games
