"""The code: which labels are on which side of each classifier."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn, NotRequired, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.arrays import Indices
from .._base.messages import listing, repeated
from .._base.stored import FORMAT_VERSION, public
from .entries import check_size, checked_matrix, checked_names, listed_names, unlabel
from .names import (
    REST,
    Label,
    Labels,
    as_labels,
    generate_names,
    label_coord,
    parse_names,
    spellings,
)
from .random_codes import Seed, default_size, random_matrix
from .structure import PairStructure, Structure, every_pair, sealed, structure_of

if TYPE_CHECKING:
    import xarray as xr

MOST_EXHAUSTIVE_LABELS = 16


class _State(TypedDict):
    """A pickle: with neither ``matrix`` nor ``pairs``, all pairs in the usual order."""

    labels: tuple[Label, ...]
    names: NotRequired[tuple[str, ...]]
    matrix: NotRequired[NDArray[np.int8]]
    pairs: NotRequired[NDArray[np.unsignedinteger]]


@public
class Code:
    """Which labels are on which side of each binary classifier.

    A code is immutable and hashable.

    Parameters
    ----------
    matrix : array_like of shape (n_classifiers, n_labels)
        +1 for the labels whose probability a classifier predicts, −1 for those it
        sets against them and 0 for those it ignores. A frame or a DataArray
        brings its own labels and names.
    labels : sequence, optional
        Distinct text or numbers; 0 to K − 1 by default.
    names : sequence of str, optional
        Distinct names of the classifiers; by default ``a/b``, ``a+b/c`` or
        ``a/rest``.

    Examples
    --------
    >>> import couplingopt as co
    >>> co.Code([[1, -1, 0], [1, 1, -1]], labels=["pear", "apple", "fig"]).names
    ('pear/apple', 'pear+apple/fig')
    """

    _structure: Structure
    _labels: tuple[Label, ...]
    _given_names: tuple[str, ...] | None

    def __init__(
        self,
        matrix: ArrayLike,
        labels: Labels | None = None,
        names: Iterable[str] | None = None,
    ) -> None:
        matrix, own_labels, own_names = unlabel(matrix)
        labels = own_labels if labels is None else labels
        labels = None if labels is None else as_labels(labels)
        entries = checked_matrix(matrix, labels)
        self._set(
            Structure(sealed(entries)),
            labels or as_labels(entries.shape[1]),
            own_names if names is None else names,
        )

    def _set(
        self, structure: Structure, labels: Sequence[Label], names: Iterable[str] | None
    ) -> None:
        if names is not None:
            names = checked_names(names, structure.n_classifiers)
        self.__dict__.update(
            _structure=structure, _labels=tuple(labels), _given_names=names
        )

    @classmethod
    def _of(
        cls,
        structure: Structure,
        labels: Sequence[Label],
        names: Iterable[str] | None = None,
    ) -> Code:
        """Make a code from a structure and labels that are known to be valid."""
        code = object.__new__(cls)
        code._set(structure, labels, names)
        return code

    @classmethod
    def _of_pairs(
        cls, pairs: Indices, labels: Sequence[Label], names: Iterable[str] | None = None
    ) -> Code:
        return cls._of(PairStructure(pairs, len(labels)), labels, names)

    @classmethod
    def one_vs_one(cls, labels: Labels) -> Code:
        """Set every label against every later one: (0, 1), (0, 2), ..., (1, 2), ...

        Parameters
        ----------
        labels : int or sequence
            The number of labels, or the labels.
        """
        labels = as_labels(labels)
        check_size(len(labels) * (len(labels) - 1) // 2, len(labels))
        return cls._of_pairs(every_pair(len(labels)), labels)

    @classmethod
    def one_vs_rest(cls, labels: Labels) -> Code:
        """Set every label against all the others.

        Parameters
        ----------
        labels : int or sequence
            The number of labels, or the labels.
        """
        labels = as_labels(labels)
        check_size(len(labels), len(labels))
        names = [f"{label}/{REST}" for label in labels]
        matrix = 2 * np.eye(len(labels), dtype=np.int8) - 1
        return cls(matrix, labels, None if repeated(names) else names)

    @classmethod
    def exhaustive(cls, labels: Labels) -> Code:
        """Make all 2ᴷ⁻¹ − 1 splits of the labels, the first label always on +1.

        Parameters
        ----------
        labels : int or sequence
            The number of labels, or the labels; 16 at most.
        """
        labels = as_labels(labels)
        if len(labels) > MOST_EXHAUSTIVE_LABELS:
            raise ValueError(
                f"An exhaustive code for {len(labels)} labels has 2**{len(labels) - 1}"
                f" - 1 classifiers; the limit is {MOST_EXHAUSTIVE_LABELS} labels. Use "
                "Code.random_dense or Code.one_vs_one."
            )
        splits = np.arange(1, 2 ** (len(labels) - 1))[:, None]
        return cls(1 - 2 * (splits >> np.arange(len(labels))[::-1] & 1), labels)

    @classmethod
    def random_dense(
        cls, labels: Labels, n_classifiers: int | None = None, random_state: Seed = None
    ) -> Code:
        """Draw a code of +1 and −1 that identifies its labels and repeats no row.

        Parameters
        ----------
        labels : int or sequence
            The number of labels, or the labels.
        n_classifiers : int, optional
            By default the larger of 10·log₂K and 1.5·K, if that many rows exist.
        random_state : int, Generator or RandomState, optional
            The seed. NumPy's global state is never used.
        """
        return cls._random(labels, n_classifiers, False, random_state)

    @classmethod
    def random_sparse(
        cls, labels: Labels, n_classifiers: int | None = None, random_state: Seed = None
    ) -> Code:
        """Draw a code as :meth:`random_dense` does, with about half its entries 0.

        Parameters
        ----------
        labels : int or sequence
            The number of labels, or the labels.
        n_classifiers : int, optional
            By default the larger of 15·log₂K and 1.5·K, if that many rows exist.
        random_state : int, Generator or RandomState, optional
            The seed. NumPy's global state is never used.
        """
        return cls._random(labels, n_classifiers, True, random_state)

    @classmethod
    def _random(
        cls, labels: Labels, n_rows: int | None, with_zeros: bool, random_state: Seed
    ) -> Code:
        labels = as_labels(labels)
        if n_rows is None:
            n_rows = default_size(len(labels), with_zeros)
        check_size(n_rows, len(labels))
        return cls(random_matrix(len(labels), n_rows, with_zeros, random_state), labels)

    @classmethod
    def from_names(cls, names: Iterable[str], labels: Labels | None = None) -> Code:
        """Read a code from names such as ``a/b``, ``a+b/c`` and ``a/rest``.

        Parameters
        ----------
        names : sequence of str
            One per classifier, with its +1 side first.
        labels : sequence, optional
            The labels and their order; by default text, in order of appearance.
            If ``"rest"`` is among them it is a label like any other.

        Examples
        --------
        >>> import couplingopt as co
        >>> co.Code.from_names(["pear/apple", "pear/fig", "apple+fig/pear"]).labels
        ('pear', 'apple', 'fig')
        """
        listed = listed_names(names)
        parsed = parse_names(listed, None if labels is None else as_labels(labels))
        structure = structure_of(parsed.rows, len(parsed.labels))
        return cls._of(structure, parsed.labels, map(str, listed))

    @property
    def matrix(self) -> NDArray[np.int8]:
        """The read-only entries, classifiers × labels."""
        return self._structure.matrix

    @property
    def labels(self) -> tuple[Label, ...]:
        """The labels, one per column."""
        return self._labels

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The classifiers' names, one per row."""
        return self._given_names or self._own_names()

    def _own_names(self) -> tuple[str, ...]:
        return generate_names(self._structure.rows(), self._labels)

    @property
    def n_classifiers(self) -> int:
        """M, the number of rows."""
        return self._structure.n_classifiers

    @property
    def n_labels(self) -> int:
        """K, the number of columns."""
        return self._structure.n_labels

    @property
    def is_full(self) -> bool:
        """Whether the code has no zeros."""
        return self._structure.is_full

    @property
    def is_pairwise(self) -> bool:
        """Whether every classifier has one label a side."""
        return self._structure.is_pairwise

    @property
    def is_one_vs_one(self) -> bool:
        """Whether the classifiers are all the pairs, in any order or direction."""
        return self._structure.is_one_vs_one

    @property
    def is_one_vs_rest(self) -> bool:
        """Whether each label has one classifier against all the others."""
        return self._structure.is_one_vs_rest

    def to_xarray(self) -> xr.DataArray:
        """Return the matrix, with the dimensions ``classifier`` and ``label``."""
        import xarray as xr

        return xr.DataArray(
            self.matrix.copy(),
            coords={"classifier": list(self.names), "label": label_coord(self._labels)},
            dims=("classifier", "label"),
            name="code",
            attrs={"format_version": FORMAT_VERSION},
        )

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("A Code is immutable; make a new one.")

    __delattr__ = __setattr__

    def __getstate__(self) -> _State:
        state, structure = _State(labels=self._labels), self._structure
        if self._given_names and self._given_names != self._own_names():
            state["names"] = self.names
        if not self.is_pairwise:
            state["matrix"] = self.matrix
        elif not (
            self.is_one_vs_one
            and np.array_equal(structure.pairs, every_pair(self.n_labels))
        ):
            state["pairs"] = structure.pairs.astype(np.min_scalar_type(self.n_labels))
        return state

    def __setstate__(self, state: _State) -> None:
        size = len(state["labels"])
        if "matrix" in state:
            structure = Structure(sealed(state["matrix"]))
        else:
            pairs = state["pairs"] if "pairs" in state else every_pair(size)
            structure = PairStructure(pairs.astype(np.intp), size)
        self._set(structure, state["labels"], state.get("names"))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Code) or self._labels != other._labels:
            return False
        ours, theirs = self._structure.members, other._structure.members
        return all(map(np.array_equal, ours, theirs)) and self.names == other.names

    def __hash__(self) -> int:
        return hash((self._labels, self._structure.pairs.tobytes()))

    def __repr__(self) -> str:
        return (
            f"<Code of {self.n_classifiers} classifiers and {self.n_labels} labels: "
            f"{listing(self.names, 4)}>"
        )


def code_for_labels(
    code: Code | str, labels: Labels, random_state: Seed = None
) -> Code:
    """Return ``code``, a Code or a kind of code, with these labels as its columns."""
    labels = as_labels(labels)
    if isinstance(code, str) and code in FIXED_KINDS:
        return FIXED_KINDS[code](labels)
    if isinstance(code, str) and code in ("dense", "sparse"):
        return Code._random(labels, None, code == "sparse", random_state)
    if not isinstance(code, Code):
        raise ValueError(
            "code must be a Code, 'ovo', 'ovr', 'exhaustive', 'dense' or 'sparse', "
            f"not {code!r}. Wrap a matrix as Code(matrix)."
        )
    if code.labels == labels:
        same = repr(code.labels) == repr(labels)
        return code if same else Code._of(code._structure, labels)
    # Code.from_names gives text labels, which may stand for numbers.
    column = spellings(labels)
    places = [column.get(str(label), -1) for label in code.labels]
    if sorted(places) == list(range(len(labels))):
        return Code(code.matrix[:, np.argsort(places)], labels, code.names)
    if code.labels == tuple(range(len(labels))):
        return Code._of(code._structure, labels)
    raise ValueError(
        f"The code's labels are {listing(code.labels)}, but the data's are "
        f"{listing(labels)}. Build the code from the data's labels."
    )


FIXED_KINDS = {
    "ovo": Code.one_vs_one,
    "ovr": Code.one_vs_rest,
    "exhaustive": Code.exhaustive,
}
