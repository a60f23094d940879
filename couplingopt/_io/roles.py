"""Which columns of a file of games hold the sides, the results and the rest."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import product

from .._base.messages import option, worded
from .cells import Row, counts_up, is_missing, is_number, name_key
from .messages import listing, log, quote
from .sides import DRAW_WORDS, ENDS, SCORE, draw_marks, orientation
from .table import Table

Roles = dict[str, int]

SIDES, WINS, SCORES = ("side_a", "side_b"), ("wins_a", "wins_b"), ("score_a", "score_b")
ROLES = (*SIDES, *WINS, "winner", "loser", *SCORES, "score", "draws", "home", "weight")
# The roles that make a file of games, the first preferred, with those that may join.
_ROLE_SETS = {
    (*SIDES, *WINS): ("draws",),
    (*SIDES, "winner"): ("draws", "count"),
    ("winner", "loser"): ("draws", "count"),
    (*SIDES, *SCORES): ("count",),
    (*SIDES, "score"): ("count",),
}

# The usual names of each role, as `name_key` spells them, the likeliest first. In a
# pair of columns, {} stands for each of two ends such as "home" and "away".
_PLAIN_NAMES = {
    SIDES: "side{} team{} player{} {}team {}player model{} {}",
    WINS: "wins{} win{} {}wins won{} team{}wins player{}wins",
    ("winner",): "winner winners winnername winnerid winningteam",
    ("loser",): "loser losers losername loserid losingteam",
    ("count",): "count wins frequency freq",
    ("draws",): "draws draw drawn ties tie tied ndraws nties winnertie winnerdraw "
    "isdraw isdrawn istie istied",
    ("home",): "home",
}
# These are tried only if the plain names do not make a file of games.
_RARER_NAMES = {
    SIDES: "{}name name{} {}teamname team{}name player{}name {}model model{}name "
    "p{} system{} item{} doc{} candidate{} option{} fighter{} team{}id player{}id "
    "{}teamid {}id id{}",
    WINS: "winnermodel{} winner{} winnerteam{} winnerplayer{} model{}wins {}win {}won",
    SCORES: "score{} {}score goals{} {}goals {}goal points{} {}points pts{} {}pts "
    "{}runs {}teamscore {}teamgoals {}teamgoal team{}score player{}score ft{}g {}g",
    ("winner",): "victor preference preferred verdict",
    ("score",): "result outcome ftr res score ft scoreft finalscore",
}
_WINNERS_SCORES = re.compile(
    r"(w|l|winner|loser)(score|goals|points|pts)|(score|goals|points|pts)(w|l)"
)
_PLACES = ("country", "city", "host", "venue", "location")
_COUNT_LIKE = ("n", "games", "ngames", "times", "counts", "weight", "weights", "losses")


def usual_roles(keys: list[str], rarer: bool = True) -> Roles:
    """Return the columns whose names are usual for a role."""
    found: Roles = {}
    for roles in _PLAIN_NAMES | _RARER_NAMES:
        places = _usual(keys, roles, rarer)[1]
        if places and not set(places) & set(found.values()):
            found.update(zip(roles, places, strict=True))
    return found


def _usual(
    keys: list[str], roles: tuple[str, ...], rarer: bool = True
) -> tuple[tuple[str, str], list[int]]:
    """Return the ends by which the roles' columns are named, and those columns."""
    present = set(keys)
    for ends, names in _spellings(roles, rarer):
        if present.issuperset(names):
            return ends, list(map(keys.index, names))
    return ENDS[0], []


@cache
def _spellings(
    roles: tuple[str, ...], rarer: bool
) -> list[tuple[tuple[str, str], Row]]:
    patterns = _PLAIN_NAMES.get(roles, "").split()
    tries = list(product(ENDS[:4], patterns))
    if rarer:
        tries += product(ENDS, patterns + _RARER_NAMES.get(roles, "").split())
    spelt = ((ends, [p.format(end) for end in ends[: len(roles)]]) for ends, p in tries)
    found = [(ends, names) for ends, names in spelt if names != ["1", "2"]]
    if rarer and roles == SIDES:
        found += [(ENDS[0], [own, "opponent"]) for own in ("team", "player")]
    return found


def is_games_header(row: Row, named: Mapping[str, str]) -> bool:
    """Say whether a row has two names that are usual, or that the user has given."""
    given = {name_key(name) for name in named.values() if not name.isdecimal()}
    own = list(map(name_key, row))
    known = len(given.intersection(own)) + len(usual_roles(own))
    known -= {"a", "b"} <= set(own)  # alone, these are as likely to be players
    return known >= 2 and not any(map(is_number, row))


def find_roles(table: Table, named: Mapping[str, str], others: Sequence[int]) -> Roles:
    """Return the column of each role that will be used. ``others`` have no role."""
    stated = {role: table.find(name) for role, name in named.items()}
    taken = [column for role, column in stated.items() if role != "home"]
    table.refuse_two_roles(taken)
    keys = table.keys
    asked = set(stated) - {"draws", "home", "weight"}
    for rarer in (False, True):
        usual = usual_roles(keys, rarer) if table.has_header else _unnamed_roles(table)
        roles = {role: j for role, j in usual.items() if j not in taken} | stated
        if "home" not in stated and roles.get("home") in others:
            del roles["home"]
        for needed, optional in _ROLE_SETS.items():
            if asked <= set(needed) <= set(roles):
                if needed[-1].startswith("score") and "wins" in keys:
                    optional = ()  # beside a score, those are not the row's games
                allowed = (*needed, *optional, "home", "weight")
                used = {role: roles[role] for role in allowed if role in roles}
                _check_guesses(table, used, stated)
                return used
    raise ValueError(f"{_lacking(roles, asked)} {table.describe()}")


def _lacking(roles: Roles, asked: set[str]) -> str:
    """Say which options are lacking, and what each means: the wrong one misreads."""
    o = {role: option(role) for role in ROLES}
    fitting = [needed for needed in _ROLE_SETS if asked <= set(needed)]
    if not fitting:
        return f"{', '.join(o[role] for role in sorted(asked))} do not go together."
    if len(fitting) == 1:
        absent = " and ".join(o[role] for role in fitting[0] if role not in roles)
        return f"these games also need {absent}."
    if set(SIDES) <= set(roles):
        return (
            f"say which column holds the result: {o['winner']} if it names the winning "
            f"side, {o['score']} if it reads like 2-1, {o['score_a']} and "
            f"{o['score_b']} for goals or points, or {o['wins_a']}, {o['wins_b']} and "
            f"{o['draws']} for numbers of games. For the first side's share of a win, "
            f"such as 0.9, add {option('soft', True)} to {o['score']}."
        )
    return (
        f"say which columns hold the two sides, with {o['side_a']} and {o['side_b']}. "
        f"Only if one always names the winner and one the loser, use {o['winner']} and "
        f"{o['loser']}."
    ) + worded(python="", command=" Rankings need --event, --player and --place.")


def _check_guesses(table: Table, roles: Roles, stated: Roles) -> None:
    """Refuse usual names that may not mean the usual thing beside the other columns."""
    keys = table.keys
    for role, column in roles.items():
        if role not in stated and keys[column] and keys.count(keys[column]) > 1:
            raise ValueError(
                f"two columns are named {quote(table.names[column])}. Rename one."
            )
    if "loser" in roles:
        winners, losers = (set(table.head[roles[role]]) for role in ("winner", "loser"))
        words = set(map(name_key, winners))
        titles = bool(words) and words <= {*keys, *DRAW_WORDS} - {""}
        if "loser" in stated and titles and not winners & losers:
            raise ValueError(
                f"column {quote(table.title(roles['winner']))} says which column won, "
                f"and names no player. Name the sides with {option('side_a')} and "
                f"{option('side_b')}, without {option('loser')}."
            )
        return
    chosen = [roles[role] for role in SIDES]
    side_ends, sides = _usual(keys, SIDES)
    if chosen == sides and "side_a" not in stated and "player3" in keys:
        raise ValueError(
            f"column {quote(table.names[keys.index('player3')])} holds a third player. "
            f"Write each team in one cell, as a+b, or name {option('side_a')} and "
            f"{option('side_b')}."
        )
    # In "away, home, 2-1" either may have scored the 2. In chess it is always White.
    b_comes_first = chosen[0] > chosen[1] and "side_a" not in stated
    result = roles.get("winner", roles.get("score"))
    if b_comes_first and result is not None and "white" not in keys[chosen[0]]:
        names = {name for side in chosen for name in table.head[side]}
        if any(map(SCORE.fullmatch, set(table.head[result]) - names)):
            raise ValueError(
                f"it is unclear whose score comes first in column "
                f"{quote(table.title(result))}. Name that side's column with "
                f"{option('side_a')}, and the other with {option('side_b')}."
            )
    for pair in (WINS, SCORES):
        ends, columns = _usual(keys, pair)
        if pair[0] in roles and columns and not set(pair) & set(stated):
            sign = orientation([keys[j] for j in chosen], ends)
            crossed = (chosen[0] < chosen[1]) != (columns[0] < columns[1])
            # A user who names side a means the side of wins_a or wins1.
            lettered = ends in ENDS[:2]
            swapped = chosen == sides[::-1] and (lettered or side_ends == ends)
            by_order = sign == 0 and not (lettered and chosen != sides)
            if sign < 0 or swapped or (by_order and crossed):
                raise ValueError(
                    f"it is unclear whether column {quote(table.title(columns[0]))} "
                    f"belongs to {quote(table.title(chosen[0]))}. Say which does, with "
                    f"{option(pair[0])} and {option(pair[1])}."
                )


def warn_of_unread(table: Table, roles: Roles, used: set[int], n_rows: int) -> None:
    """Warn of columns that, as they are read or ignored, may spoil the ratings."""
    keys, all_won = table.keys, "loser" in roles and "draws" not in roles
    if roles.get("wins_a") in _usual(keys, SCORES)[1]:
        log.warning(
            f"Each point in {quote(table.title(roles['wins_a']))} counts as a game "
            f"won. For scores, use {option('score_a')} and {option('score_b')}."
        )
    elif "wins_a" in roles and not table.has_header:
        log.info(
            "The numbers count games won. If they are scores, name their columns with "
            f"{option('score_a')} and {option('score_b')}."
        )
    elif "winner" in roles and "loser" not in roles:
        scores = (table.head[j] for j in _usual(keys, SCORES)[1])
        results = zip(table.head[roles["winner"]], *scores, strict=False)
        if any(is_missing(won) and any(map(is_number, own)) for won, *own in results):
            log.warning(
                "Some games have scores but no winner. To count them, as draws if they "
                f"are level, name {option('score_a')} and {option('score_b')}."
            )
    elif all_won:
        columns = [j for j, key in enumerate(keys) if _WINNERS_SCORES.fullmatch(key)]
        points = zip(*(table.head[j] for j in columns[:2] if columns[1:]), strict=False)
        if any(is_number(own) and own == other for own, other in points):
            log.warning(
                "Some games have level scores, yet count as wins. If they are draws, "
                f"name {option('side_a')}, {option('side_b')}, {option('score_a')} and "
                f"{option('score_b')} instead."
            )
    pair = ("winner", "loser") if "loser" in roles else SIDES
    rows = list(zip(*(table.head[roles[role]] for role in pair), strict=False))
    players = {name for row in rows for name in row if not is_missing(name)}
    wins = zip(*(table.head[roles[r]] for r in WINS if r in roles), strict=False)
    unwon = ["1" if set(row) == {"0"} else "0" for row in wins]
    for column in sorted(set(range(len(keys))) - used):
        key, cells = keys[column], table.head[column]
        ignored = f"Column {quote(table.title(column))} is ignored"
        others = sum(
            cell in players and cell not in row
            for cell, row in zip(cells, rows, strict=False)
        )
        counted = "weight" in roles or ("wins_a" in roles and "weight" not in key)
        if key in _COUNT_LIKE and not counted and not counts_up(cells):
            flag = option("weight", table.title(column))
            log.warning(f"{ignored}. If it says how much each row counts, pass {flag}.")
        elif key == "neutral" and "home" in roles:
            log.warning(f"{ignored}. For neutral ground, the home column needs a 0.")
        elif "draws" not in roles and "1" in unwon and cells == unwon:
            log.warning(
                f"{ignored}, yet it marks the games that neither side won. If they are "
                f"draws, pass {option('draws', table.title(column))}."
            )
        elif all_won and _may_mark_draws(table, column, n_rows):
            marks = listing(sorted(draw_marks(cells)[0]), 3) or "a later row"
            log.warning(
                f"{ignored}, and every game counts as won. If {marks} marks a draw, "
                f"pass {option('draws', table.title(column))}."
            )
        elif key in _PLACES:
            continue  # a host country is a team's name too
        elif table.kinds[column] == "text" and 2 * others > len(cells):
            log.warning(f"{ignored}, yet it names players. A team is one cell, as a+b.")


def _may_mark_draws(table: Table, column: int, n_rows: int) -> bool:
    cells = table.head[column]
    marks, odd = draw_marks(cells)
    # Draws may be too rare to show in the first rows.
    unseen = len(cells) < n_rows and any(cells) and not marks
    is_named = table.keys[column] or not table.has_header
    return bool(is_named and not odd and (marks or unseen) and set(cells) - marks)


def _unnamed_roles(table: Table) -> Roles:
    """Without a header, take two columns of names and two of counts in order."""
    sides = [column for column, kind in enumerate(table.kinds) if kind == "text"]
    wins = [column for column, kind in enumerate(table.kinds) if kind == "number"]
    if not len(sides) == len(wins) == 2:
        return {}
    return dict(zip((*SIDES, *WINS), sides + wins, strict=True))
