"""The code: which labels are on which side of each classifier."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.messages import listing, repeated
from .._base.stored import FORMAT_VERSION, public, rebuilt
from .names import REST, as_labels, generate_names, label_array, parse_names, spellings
from .random_codes import default_size, random_matrix
from .structure import Structure

if TYPE_CHECKING:
    import xarray as xr

Labels = int | Iterable[Any]

MOST_EXHAUSTIVE_LABELS = 16
MOST_ENTRIES = 2**29
TRANSPOSE_ADVICE = (
    "A code has one row per classifier and one column per label. If yours is labels "
    "× classifiers, as MATLAB's CodingMatrix and scikit-learn's code_book_ are, "
    "transpose it: Code(matrix.T)."
)


@public
class Code:
    """Which labels are on which side of each binary classifier.

    A code is immutable and hashable.

    Parameters
    ----------
    matrix : array_like of shape (n_classifiers, n_labels)
        +1 for the labels whose probability a classifier predicts, −1 for those it
        sets against them and 0 for those it ignores. A DataFrame or DataArray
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

    _matrix: NDArray[np.int8]
    _labels: tuple[Any, ...]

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
        self.__dict__.update(
            # Backed by bytes, so that nobody can make it writable again.
            _matrix=np.frombuffer(entries.tobytes(), np.int8).reshape(entries.shape),
            _labels=labels or as_labels(entries.shape[1]),
        )
        names = own_names if names is None else names
        if names is not None:
            self.__dict__["names"] = _checked_names(names, len(entries))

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
        first, second = np.triu_indices(len(labels), 1)
        identity = np.eye(len(labels), dtype=np.int8)
        return cls(identity[first] - identity[second], labels)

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
        cls, labels: Labels, n_classifiers: int | None = None, random_state: Any = None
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
        cls, labels: Labels, n_classifiers: int | None = None, random_state: Any = None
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
        cls, labels: Labels, n_rows: int | None, with_zeros: bool, random_state: Any
    ) -> Code:
        labels = as_labels(labels)
        if n_rows is None:
            n_rows = default_size(len(labels), with_zeros)
        _check_size(n_rows, len(labels))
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
        names = [names] if isinstance(names, str) else np.asarray(list(names)).tolist()
        matrix, found = parse_names(
            names, None if labels is None else as_labels(labels)
        )
        return cls(matrix, found, names)

    @property
    def matrix(self) -> NDArray[np.int8]:
        """The read-only entries, classifiers × labels."""
        return self._matrix

    @property
    def labels(self) -> tuple[Any, ...]:
        """The labels, one per column."""
        return self._labels

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The classifiers' names, one per row."""
        return generate_names(self._matrix, self._labels)

    @property
    def n_classifiers(self) -> int:
        """M, the number of rows."""
        return self._matrix.shape[0]

    @property
    def n_labels(self) -> int:
        """K, the number of columns."""
        return self._matrix.shape[1]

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

    @cached_property
    def _structure(self) -> Structure:
        return Structure(self._matrix)

    def to_xarray(self) -> xr.DataArray:
        """Return the matrix, with the dimensions ``classifier`` and ``label``."""
        import xarray as xr

        return xr.DataArray(
            self._matrix.copy(),
            coords={"classifier": list(self.names), "label": label_array(self._labels)},
            dims=("classifier", "label"),
            name="code",
            attrs={"format_version": FORMAT_VERSION},
        )

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError("A Code is immutable; make a new one.")

    __delattr__ = __setattr__

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuilt(Code, self._matrix, self._labels, self.names)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Code)
            and self._labels == other._labels
            and np.array_equal(self._matrix, other._matrix)
            and self.names == other.names
        )

    def __hash__(self) -> int:
        return hash((self._labels, self._matrix.tobytes()))

    def __repr__(self) -> str:
        return (
            f"<Code of {self.n_classifiers} classifiers and {self.n_labels} labels: "
            f"{listing(self.names, 4)}>"
        )


def code_for_labels(code: Any, labels: Labels, random_state: Any = None) -> Code:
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
        return code if repr(code.labels) == repr(labels) else Code(code.matrix, labels)
    # Code.from_names gives text labels, which may stand for numbers.
    column = spellings(labels)
    places = [column.get(str(label), -1) for label in code.labels]
    if sorted(places) == list(range(len(labels))):
        return Code(code.matrix[:, np.argsort(places)], labels, code.names)
    if code.labels == tuple(range(len(labels))):
        return Code(code.matrix, labels)
    raise ValueError(
        f"The code's labels are {listing(code.labels)}, but the data's are "
        f"{listing(labels)}. Build the code from the data's labels."
    )


FIXED_KINDS = {
    "ovo": Code.one_vs_one,
    "ovr": Code.one_vs_rest,
    "exhaustive": Code.exhaustive,
}


def _unlabel(matrix: Any) -> tuple[Any, Any, Any]:
    """Split a DataArray or DataFrame into its entries, labels and names."""
    if set(getattr(matrix, "dims", ())) == {"classifier", "label"}:
        matrix = matrix.transpose("classifier", "label").to_pandas()
    if not hasattr(matrix, "columns"):
        return matrix, None, None
    named = all(isinstance(name, str) for name in matrix.index)
    return matrix.to_numpy(), matrix.columns, matrix.index if named else None


def _check_size(n_classifiers: Any, n_labels: int) -> None:
    if isinstance(n_classifiers, int) and n_classifiers * n_labels > MOST_ENTRIES:
        raise ValueError(
            f"A code of {n_classifiers:,} classifiers × {n_labels:,} labels is past "
            f"the limit of {MOST_ENTRIES:,} entries. Use fewer classifiers, as "
            "Code.one_vs_rest does, or BradleyTerry for a sparse set of pairs."
        )


def _checked_matrix(matrix: Any, labels: tuple[Any, ...] | None) -> NDArray[np.int8]:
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
            f"label. Convert it with 2 * matrix - 1. {TRANSPOSE_ADVICE}"
        )
    if labels is not None and len(labels) != entries.shape[1]:
        raise ValueError(
            f"There are {len(labels)} labels for {entries.shape[1]} columns. "
            f"{TRANSPOSE_ADVICE}"
        )
    one_sided = np.flatnonzero((entries.max(axis=1) < 1) | (entries.min(axis=1) > -1))
    if one_sided.size:
        raise ValueError(
            "Every classifier needs a +1 and a -1 label, but these rows lack one: "
            f"{listing(one_sided.tolist())}. Remove them. {TRANSPOSE_ADVICE}"
        )
    return entries


def _checked_names(names: Iterable[str], n_classifiers: int) -> tuple[str, ...]:
    names = (
        (names,) if isinstance(names, str) else tuple(map(str, np.asarray([*names])))
    )
    if len(names) != n_classifiers:
        raise ValueError(
            f"There are {len(names)} names for {n_classifiers} rows. {TRANSPOSE_ADVICE}"
        )
    if twice := repeated(names):
        raise ValueError(f"Names must be distinct; repeated: {listing(twice)}.")
    return names
