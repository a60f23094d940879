"""The one place where an earlier release's pickled state is brought up to date.

A migration takes an object's attributes, fitted or not, and returns them in the next
version's layout. It must not call the package's other code, which moves on.
"""

from . import classifiers, games, svm, voting
from .state import Migration, State

# By the version that they read, then by the public class's name.
MIGRATIONS: dict[int, dict[str, Migration]] = {
    1: classifiers.FROM_1 | games.FROM_1 | svm.FROM_1 | voting.FROM_1,
}

__all__ = ["MIGRATIONS", "State"]
