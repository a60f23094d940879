"""Which columns of a file of games hold the sides, the wins and the rest."""

from collections.abc import Mapping, Sequence
from itertools import product

from .layout import counts_up
from .messages import log, quote
from .table import Table, name_key

ROLES = ("side_a", "side_b", "wins_a", "wins_b", "winner", "loser", "draws", "home")

# The usual names of each role, as `name_key` spells them, the likeliest first.
_SIDES = ("side{}", "team{}", "player{}", "{}team", "{}player", "model{}", "{}")
_WINS = ("wins{}", "win{}", "{}wins", "won{}", "team{}wins", "player{}wins")
_ENDS = (("a", "b"), ("1", "2"), ("home", "away"), ("white", "black"))
_OTHER_NAMES = {
    "winner": ("winner", "winners", "winnername", "winnerid", "winningteam"),
    "loser": ("loser", "losers", "losername", "loserid", "losingteam"),
    "count": ("count", "wins", "frequency", "freq"),
    "draws": ("draws", "draw", "drawn", "ties", "tie", "tied", "ndraws", "nties"),
    "home": ("home",),
}
_COUNT_LIKE = ("n", "games", "ngames", "times", "counts", "weight", "weights", "losses")


def usual_roles(keys: list[str]) -> dict[str, int]:
    """Return the columns whose names are usual for a role."""
    found: dict[str, int] = {}
    for roles, patterns in ((ROLES[:2], _SIDES), (ROLES[2:4], _WINS)):
        found.update(zip(roles, _usual_pair(keys, patterns)[1], strict=False))
    for role, synonyms in _OTHER_NAMES.items():
        places = [keys.index(name) for name in synonyms if name in keys]
        if places and places[0] not in found.values():
            found[role] = places[0]
    return found


def _usual_pair(keys: list[str], patterns: Sequence[str]) -> tuple[str, list[int]]:
    """Return the first of two ends, such as "home", and the column of each end."""
    for ends, pattern in product(_ENDS, patterns):
        names = [pattern.format(end) for end in ends]
        if set(names) <= set(keys) and names != ["1", "2"]:
            return ends[0], list(map(keys.index, names))
    return "", []


def find_roles(table: Table, named: Mapping[str, str]) -> dict[str, int]:
    """Return the column of each role that will be used."""
    stated = {role: table.find(name) for role, name in named.items()}
    taken = [column for role, column in stated.items() if role != "home"]
    if len(set(taken)) < len(taken):
        twice = max(taken, key=taken.count)
        raise ValueError(f"column {quote(table.title(twice))} is given two roles.")
    keys = list(map(name_key, table.names))
    usual = usual_roles(keys) if table.has_header else _unnamed_roles(table)
    roles = {role: j for role, j in usual.items() if j not in taken} | stated
    for role, column in roles.items():
        if role not in stated and keys[column] and keys.count(keys[column]) > 1:
            raise ValueError(f"two columns are named {quote(table.names[column])}.")

    forms = [ROLES[:4], ("side_a", "side_b", "winner"), ("winner", "loser")]
    asked = set(stated) - {"draws", "home"}
    for form in forms:
        if set(form) <= set(roles) and asked <= set(form):
            optional = ["draws", "home"] + ["count"] * ("winner" in form)
            used = {role: roles[role] for role in (*form, *optional) if role in roles}
            _check_guesses(table, used, stated)
            return used
    nearest = max(
        forms, key=lambda form: (len(set(form) & (asked or set(roles))), len(form) != 3)
    )
    absent = [role for role in nearest if role not in roles]
    if not absent:
        raise ValueError("name either wins or winners with the flags, but not both.")
    flags = ", ".join(f"--{role.replace('_', '-')}" for role in absent)
    if len(absent) == len(nearest):
        flags += ", or --winner, --loser"
    raise ValueError(
        "games need the columns side_a, side_b, wins_a, wins_b, or else winner, loser. "
        f"{table.describe()} Name the right ones with {flags}."
    )


def _check_guesses(table: Table, roles: dict[str, int], stated: dict[str, int]) -> None:
    """Refuse usual names that may not mean the usual thing beside the other columns."""
    keys = list(map(name_key, table.names))
    side_end, sides = _usual_pair(keys, _SIDES)
    win_end, wins = _usual_pair(keys, _WINS)
    chosen = [roles.get("side_a"), roles.get("side_b")]
    if chosen == sides and "side_a" not in stated and "player3" in keys:
        raise ValueError(
            f"column {quote(table.names[keys.index('player3')])} holds a third player. "
            "Write each team in one cell, as a+b, or name --side-a and --side-b."
        )
    if "wins_a" in roles and wins and not {"wins_a", "wins_b"} & set(stated):
        swapped = chosen == sides[::-1]
        unlike = chosen == sides and side_end != win_end
        if swapped or (unlike and (sides[0] < sides[1]) != (wins[0] < wins[1])):
            raise ValueError(
                f"it is unclear whether column {quote(table.title(wins[0]))} holds the "
                f"wins of {quote(table.title(roles['side_a']))}. Say which does, with "
                "--wins-a and --wins-b."
            )


def warn_of_unread(table: Table, roles: dict[str, int]) -> None:
    """Warn of ignored columns that look as if they should change the ratings."""
    sides = [roles[role] for role in (*ROLES[:2], *ROLES[4:6]) if role in roles]
    players = {name for column in sides for name in table.head[column]}
    rows = list(zip(*(table.head[column] for column in sides), strict=False))
    for column in sorted(set(range(len(table.names))) - set(roles.values())):
        key, cells = name_key(table.names[column]), table.head[column]
        ignored = f"Column {quote(table.title(column))} is ignored"
        others = sum(
            cell in players and cell not in row
            for cell, row in zip(cells, rows, strict=False)
        )
        if key in _COUNT_LIKE and "winner" in roles and not counts_up(cells):
            log.warning(f"{ignored}. Only a column named 'count' repeats a game.")
        elif key == "neutral" and "home" in roles:
            log.warning(f"{ignored}. For neutral ground, --home needs a column with 0.")
        elif table.kinds[column] == "text" and 2 * others > len(cells):
            log.warning(f"{ignored}, yet it names players. A team is one cell, as a+b.")


def _unnamed_roles(table: Table) -> dict[str, int]:
    """Without a header, take two columns of names and two of counts in order."""
    sides = [column for column, kind in enumerate(table.kinds) if kind == "text"]
    wins = [column for column, kind in enumerate(table.kinds) if kind == "number"]
    if not len(sides) == len(wins) == 2:
        return {}
    return dict(zip(ROLES[:4], sides + wins, strict=True))
