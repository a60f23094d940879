"""Files of rankings: a row for each entrant of each event, in any order."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from math import inf, nan
from typing import Any

import numpy as np
import pandas as pd

from .._base.arrays import Floats
from .._base.messages import option
from .cells import is_missing, readings
from .formats import open_table
from .identifiers import check_column_of_names, read_names
from .messages import counted, listing, log, quote
from .roles import is_games_header
from .source import FileOptions, Source
from .table import Table

# As in 3rd, 3., #3 or P3. The marks of a tie are read so that the tie can be named.
_PLACE = re.compile(r"(?:[#=tp]|t-)? ?(\d+) ?(?:st|nd|rd|th|er?|[.º°ª=t])?", re.I)
_UNPLACED = {"last": inf, "skip": nan}


def read_rankings(
    source: Source,
    options: FileOptions,
    *,
    event: Sequence[str] = (),
    player: str = "",
    place: str = "",
    weight: str | None = None,
    cluster: str | None = None,
    unplaced: str | None = None,
    outcomes: Mapping[str, str] | None = None,
    exact_names: bool = False,
) -> dict[str, Any]:
    """Return the arguments of ``from_rankings``, and any clusters as ``groups``."""
    named = {name: name for name in (*event, player, place)}
    with open_table(source, options, partial(is_games_header, named=named)) as table:
        keys, (who, where) = table.find_all(event), table.find_all([player, place])
        weights, groups = (table.find_all(name or []) for name in (weight, cluster))
        table.refuse_two_roles([who, where, *weights, *{*keys, *groups}])
        numbers = table.read(weights, [who, where, *{*keys, *groups}], counts=True)
        if not len(numbers):
            raise ValueError("there are no entrants below the header.")
        names = {j: read_names(table, j) for j in dict.fromkeys([who, *keys, *groups])}
        rows = pd.DataFrame({"player": names[who]})
        events = rows.groupby([names[j] for j in keys], sort=False).ngroup()
        places = _places(table, where, unplaced, outcomes or {})
        rows = rows.assign(event=events, place=places).dropna(subset="place")

        def event_of(row: int) -> str:
            return f"the event {listing(names[j][row] for j in keys)}"

        finer = f"if this is another event, add a column to {option('event')}."
        if twice := _first_repeat(rows[["event", "player"]]):
            first, row = twice
            raise ValueError(
                f"{table.where(row, who)}: {quote(names[who][row])} is in "
                f"{event_of(row)} twice, here and in {table.where(first)}. Remove one "
                f"row, or {finer}"
            )
        if tied := _first_repeat(rows.loc[rows["place"] < inf, ["event", "place"]]):
            first, row = tied
            raise ValueError(
                f"{table.where(row, where)}: {quote(names[who][row])} is tied with "
                f"{quote(names[who][first])} of {table.where(first)} in "
                f"{event_of(row)}, and a ranking can hold no ties. Give each a place "
                f"of their own, or {finer}"
            )
        shared = [("weights", j, numbers[:, 0]) for j in weights]
        for name, column, values in shared + [("groups", j, names[j]) for j in groups]:
            # An event's weight may stand in just one of its rows.
            own = pd.Series(values)
            usual = own.groupby(events).transform("first")
            cause = "this differs from an earlier row of its event. Give an event one."
            table.refuse((own.notna() & (own != usual)).to_numpy(), column, cause)
            if name == "weights":
                table.check_weights(usual.to_numpy(), column, False)
            rows[name] = usual

        for column in [] if exact_names else [who, *keys]:
            check_column_of_names(table, column, names[column])
        for name in sorted(filter(is_missing, set(names[who]))):
            log.warning(f"{quote(name)} is taken to be a player's name.")
        table.report_unused([who, where, *keys, *weights, *groups])
        return _by_event(rows, table)


def _first_repeat(rows: pd.DataFrame) -> tuple[int, int] | None:
    """Return an earlier row, and the first row to repeat one."""
    if not (again := rows.duplicated()).any():
        return None
    return (rows == rows.loc[again.idxmax()]).all(axis=1).idxmax(), again.idxmax()


def _places(
    table: Table, column: int, unplaced: str | None, outcomes: Mapping[str, str]
) -> Floats:
    """Return each row's place: infinite behind all the others, and NaN if absent."""
    if not set(outcomes.values()) <= set(_UNPLACED):
        raise ValueError(f"in rankings, {option('outcomes')} takes last or skip.")
    stated = {cell.casefold(): meaning for cell, meaning in outcomes.items()}
    cells, place = table.texts(column), {}
    words: dict[str | None, list[str]] = {"last": [], "skip": [], None: []}
    for text in cells.values:
        found = _PLACE.fullmatch(text)
        numbers = {float(found[1])} if found else set(readings(text).values())
        is_word = text in table.missing or not any(map(str.isdigit, text))
        if is_word or text.casefold() in stated:
            words[meaning := stated.get(text.casefold(), unplaced)].append(text)
            place[text] = _UNPLACED.get(meaning or "", nan)
        else:
            place[text] = numbers.pop() if len(numbers) == 1 else -1
    places = cells.map(place.__getitem__, float)
    cause = "{} is not a place, such as 3 or 3rd. Correct it, or if it stands for none,"
    cells.refuse(places < 0, f"{cause} name it with {option('missing')}.")
    cells.refuse(
        cells.among(words.pop(None)),
        f"{{}} is no place. Pass {option('unplaced', 'last')} if such an entrant lost "
        f"to all who have one, or {option('unplaced', 'skip')} if they took no part.",
    )
    for own, fate in zip(words.values(), ("put last", "skipped"), strict=True):
        if count := int(cells.among(own).sum()):
            log.info(
                f"Entrants with {listing(own)} are {fate}: {counted(count, 'row')}."
            )
    return places


def _by_event(rows: pd.DataFrame, table: Table) -> dict[str, Any]:
    """Gather each event's entrants, best first, unless it compares none of them."""
    rows = rows.assign(placed=rows["place"] < inf).sort_values(["event", "place"])
    events = rows.groupby("event")
    idle = (events["place"].transform("size") < 2) | ~events["placed"].transform("any")
    if idle.all():
        raise ValueError(
            f"no event has a place and a second entrant. {option('event')} must name "
            "what the entrants of one ranking share."
        )
    if idle.any():
        log.warning(
            f"Skipped {counted(rows['event'][idle].nunique(), 'event')} with one "
            f"entrant or no place, first {table.where(rows.index[idle].min())}."
        )
        events = (rows := rows[~idle]).groupby("event")
    best, top = events.first(), events["placed"].sum().to_numpy()
    if (best["place"] == 0).any() and best["place"].any():
        log.warning(
            "Only some events have a place of 0, which is read as the best. If it "
            f"stands for no place, pass {option('missing', 0)}."
        )
    span = rows[rows["placed"]].groupby("event")["place"].max() - best["place"].clip(
        upper=1
    )
    if n_gaps := int((span + 1 != top).sum()):
        log.info(
            f"The places have gaps in {counted(n_gaps, 'event')}. Only their order "
            "counts, and the lowest is best."
        )
    entrants = np.split(rows["player"].to_numpy(), events.size().cumsum().iloc[:-1])
    shared = {
        name: best[name].to_numpy() for name in ("weights", "groups") if name in best
    }
    return {"rankings": list(map(list, entrants)), "top": top, **shared}
