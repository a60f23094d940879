"""The code: which labels are on which side of each classifier."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, NoReturn, NotRequired, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.arrays import Indices
from .._base.containers import Data, decoded, plain_names, to_pandas
from .._base.messages import listing, repeated, worded
from .._base.stored import FORMAT_VERSION, public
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
from .structure import PairStructure, Structure, every_pair, sealed

if TYPE_CHECKING:
    import xarray as xr

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None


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
        matrix, own_labels, own_names = _unlabel(matrix)
        labels = own_labels if labels is None else labels
        labels = None if labels is None else as_labels(labels)
        entries = _checked_matrix(matrix, labels)
        self._set(
            Structure(sealed(entries)),
            labels or as_labels(entries.shape[1]),
            own_names if names is None else names,
        )

    def _set(
        self, structure: Structure, labels: Sequence[Label], names: Iterable[str] | None
    ) -> None:
        if names is not None:
            names = _checked_names(names, structure.n_classifiers)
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
        _check_size(len(labels) * (len(labels) - 1) // 2, len(labels))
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
        _check_size(len(labels), len(labels))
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
        if len(labels) > 16:
            cure = worded(
                python="Code.random_dense or Code.one_vs_one", command="another --code"
            )
            raise ValueError(
                f"An exhaustive code for {len(labels)} labels has 2**{len(labels) - 1}"
                f" - 1 classifiers; the limit is 16 labels. Use {cure}."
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
        labels = as_labels(labels)
        matrix = _random_matrix(len(labels), n_classifiers, False, random_state)
        return cls(matrix, labels)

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
        labels = as_labels(labels)
        matrix = _random_matrix(len(labels), n_classifiers, True, random_state)
        return cls(matrix, labels)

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
        listed = _listed_names(names)
        given = None if labels is None else as_labels(labels)
        return cls._of(*parse_names(listed, given), map(str, listed))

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
        draw = Code.random_dense if code == "dense" else Code.random_sparse
        return draw(labels, random_state=random_state)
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


def _unlabel(matrix: Data) -> tuple[ArrayLike, list[Label] | None, list[str] | None]:
    """Split a DataArray or a frame into its entries, labels and names."""
    if set(getattr(matrix, "dims", ())) == {"classifier", "label"}:
        matrix = matrix.transpose("classifier", "label").to_pandas()
    matrix = to_pandas(matrix)
    if not hasattr(matrix, "columns"):
        return matrix, None, None
    names = plain_names(matrix.index)
    named = all(isinstance(name, str) for name in names)
    return matrix.to_numpy(), plain_names(matrix.columns), names if named else None


def _check_size(n_classifiers: int, n_labels: int) -> None:
    """Refuse a code whose matrix would not fit in memory."""
    most = 2**29
    if isinstance(n_classifiers, Integral) and int(n_classifiers) * n_labels > most:
        raise ValueError(
            f"A code of {n_classifiers:,} classifiers × {n_labels:,} labels is past "
            f"the limit of {most:,} entries. Use fewer classifiers, as "
            "Code.one_vs_rest does, or BradleyTerry for a sparse set of pairs."
        )


def _checked_matrix(
    matrix: ArrayLike, labels: tuple[Label, ...] | None
) -> NDArray[np.int8]:
    """Return the entries, if they make a code with these labels."""
    entries = np.asarray(matrix)
    if entries.ndim != 2 or not entries.size:
        raise ValueError(
            "A code's matrix must be classifiers × labels, with at least one row; "
            f"got the shape {entries.shape}."
        )
    stray = (entries != 1) & (entries != 0) & (entries != -1)
    if stray.any():
        row, column = np.argwhere(stray)[0]
        raise ValueError(
            f"A code holds only +1, 0 and -1, but row {row}, column {column} is "
            f"{entries[row].tolist()[column]!r}."
        )
    entries = entries.astype(np.int8, copy=False)
    if entries.min() >= 0:
        raise ValueError(
            "The code has only 0 and 1, but 0 means that a classifier ignores the "
            f"label. Convert it with 2 * matrix - 1. {transpose_advice()}"
        )
    if labels is not None and len(labels) != entries.shape[1]:
        raise ValueError(
            f"There are {len(labels)} labels for {entries.shape[1]} columns. "
            f"{transpose_advice()}"
        )
    one_sided = np.flatnonzero((entries.max(axis=1) < 1) | (entries.min(axis=1) > -1))
    if one_sided.size:
        raise ValueError(
            "Every classifier needs a +1 and a -1 label, but these rows lack one: "
            f"{listing(one_sided.tolist())}. Remove them. {transpose_advice()}"
        )
    return entries


def _listed_names(names: Iterable[object]) -> list[object]:
    """Return one name or a column of them as a list, with bytes as text."""
    if isinstance(names, str):
        return [names]
    column = names if hasattr(names, "__array__") else list(names)
    return [decoded(name) for name in np.asarray(column).tolist()]


def transpose_advice() -> str:
    """Say which way round a code is, for a message about its shape."""
    cure = worded(
        python="transpose it: Code(matrix.T)",
        command="say which way round it is with --code-rows",
    )
    return (
        "A code has one row per classifier and one column per label. If yours is "
        "labels × classifiers, as MATLAB's CodingMatrix and scikit-learn's code_book_ "
        f"are, {cure}."
    )


def _checked_names(names: Iterable[str], n_classifiers: int) -> tuple[str, ...]:
    """Return the names as text, if there is a distinct one for each classifier."""
    names = tuple(map(str, _listed_names(names)))
    if len(names) != n_classifiers:
        raise ValueError(
            f"There are {len(names)} names for {n_classifiers} rows. "
            f"{transpose_advice()}"
        )
    if twice := repeated(names):
        raise ValueError(f"Names must be distinct; repeated: {listing(twice)}.")
    return names


def _random_matrix(
    n_labels: int, n_rows: int | None, with_zeros: bool, random_state: Seed
) -> NDArray[np.int8]:
    """Draw ten valid codes; keep the one whose closest codewords differ most."""
    if n_rows is None:
        n_rows = _default_size(n_labels, with_zeros)
    _check_size(n_rows, n_labels)
    most = _most_rows(n_labels, with_zeros)
    if not isinstance(n_rows, Integral) or not n_labels - 1 <= n_rows <= most:
        raise ValueError(
            f"n_classifiers={n_rows!r} cannot work: {n_labels} labels need a whole "
            f"number from {n_labels - 1} (to be identified) to {most} (the distinct "
            "rows). Leave it out for a suitable size."
        )
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    rng = np.random.default_rng(random_state)
    entries = np.array([1, -1, 0, 0] if with_zeros else [1, -1], dtype=np.int8)
    drawn: list[NDArray[np.int8]] = []
    while len(drawn) < 10:
        matrix = _distinct_rows(rng, entries, n_rows, n_labels)
        # Sparse rows can pin down a label that is in none of them, but only by
        # subtraction, so every label has to appear.
        if matrix.any(axis=0).all() and not Structure(matrix).confounded:
            drawn.append(matrix)
    return min(drawn, key=_largest_overlap)


def _default_size(n_labels: int, with_zeros: bool) -> int:
    """Allwein, Schapire and Singer's sizes, raised to stay clear of K − 1 rows."""
    usual = (15 if with_zeros else 10) * math.log2(n_labels)
    most = _most_rows(min(n_labels, 64), with_zeros)  # from there on, it is no limit
    return min(math.ceil(max(usual, 1.5 * n_labels)), most)


def _most_rows(n_labels: int, with_zeros: bool) -> int:
    if with_zeros:
        return (3**n_labels - 2 ** (n_labels + 1) + 1) // 2
    return 2 ** (n_labels - 1) - 1


def _distinct_rows(
    rng: np.random.Generator, entries: NDArray[np.int8], n_rows: int, n_labels: int
) -> NDArray[np.int8]:
    rows: dict[bytes, NDArray[np.int8]] = {}
    while len(rows) < n_rows:
        drawn = rng.choice(entries, (n_rows, n_labels))
        for row in drawn[(drawn.max(axis=1) > 0) & (drawn.min(axis=1) < 0)]:
            rows.setdefault(max(row.tobytes(), (-row).tobytes()), row)
    return np.array(list(rows.values())[:n_rows])


def _largest_overlap(matrix: NDArray[np.int8]) -> float:
    overlap = matrix.T.astype(float) @ matrix.astype(float)
    return float(overlap[np.triu_indices_from(overlap, 1)].max())
