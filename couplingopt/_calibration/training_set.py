"""The labels, weights and groups of one call to ``fit``, checked once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from .._base.alignment import warn_if_indexes_differ
from .._base.arrays import Floats, Indices, Mask
from .._base.containers import Data, in_memory
from .._base.messages import listing
from .._codes.code import Code, code_for_labels
from .copies import find_copies
from .folds import Fold, Seed, Splits, make_folds, scored_rows
from .out_of_fold import OutOfFold, weigh_rows

ClassWeight = dict[Any, float] | Literal["balanced"] | None
# Labels or groups: numbers, text or objects.
Values = NDArray[Any]


@dataclass(frozen=True)
class TrainingSet:
    """What ``fit`` was given.

    Attributes
    ----------
    X : indexable
        All the rows, those of weight zero too.
    targets : ndarray of shape (n,)
        The user's labels.
    classes : ndarray
        The distinct targets, sorted: ``classes_``.
    class_weight : ndarray
        One factor for each of ``classes``.
    labels : ndarray
        The classes that have some weight: the code's labels.
    y : ndarray of shape (n,)
        Positions in ``labels``, or -1 on a row of weight zero.
    sample_weight : ndarray of shape (n,)
    weight : ndarray of shape (n,), or None
        Sample weight times class weight.
    groups : ndarray of shape (n,), or None
    """

    X: Data
    targets: Values
    classes: Values
    class_weight: Floats
    labels: Values
    y: Indices
    sample_weight: Floats
    weight: Floats | None
    groups: Values | None

    @property
    def rows(self) -> Indices:
        """The numbers of the rows that have some weight."""
        return np.flatnonzero(self.y >= 0)

    @cached_property
    def copies(self) -> Indices | None:
        """For each row, the first row that it copies; None if there are no copies."""
        return find_copies(self.X, self.y)

    def code(self, code: Code | str, random_state: Seed) -> Code:
        """Return ``code``, a Code or a kind of code, on the labels."""
        if not isinstance(code, Code) or code.n_labels == len(self.labels):
            return code_for_labels(code, self.labels, random_state)
        # Strike out the classes without weight, and the rows that then lack a side.
        whole = code_for_labels(code, self.classes)
        matrix = whole.matrix[:, np.isin(self.classes, self.labels)]
        kept = (matrix > 0).any(axis=1) & (matrix < 0).any(axis=1)
        return Code(matrix[kept], self.labels, np.array(whole.names)[kept])

    def folds(self, cv: Splits, random_state: Seed, n_classifiers: int) -> list[Fold]:
        """Return folds whose training parts each hold every label."""
        return make_folds(
            cv,
            self.X,
            self.y,
            self.groups,
            random_state,
            n_classifiers=n_classifiers,
            targets=self.targets,
            copies=self.copies,
        )

    def out_of_fold(self, scores: Floats, folds: list[Fold]) -> OutOfFold:
        """Attach labels and weights to the folds' stacked test scores.

        Copies that the user's own splits part count as the new rows that they pose as.
        """
        copies = self.copies if folds else None
        if copies is not None:
            parted = [np.intersect1d(copies[a], copies[b]) for a, b in folds]
            is_parted = np.isin(copies, np.concatenate(parted))
            copies = np.where(is_parted, np.arange(len(copies)), copies)
        return weigh_rows(scores, scored_rows(folds), self.y, self.weight, copies)


def read_training_set(
    X: Data,
    y: Data,
    sample_weight: Data | None = None,
    groups: Data | None = None,
    class_weight: ClassWeight = None,
    *,
    classes: Values | None = None,
) -> TrainingSet:
    """Check everything but ``X``, which need only be indexable by rows.

    ``classes`` are those of a model that is already fitted; ``y`` may lack some.
    """
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    y, sample_weight, groups = (in_memory(each) for each in (y, sample_weight, groups))
    targets = column_or_1d(y, warn=True)
    if (missing := pd.isna(targets)).any():
        raise ValueError(
            f"Input y contains NaN: row {missing.argmax()} has no label. Drop the "
            "unlabelled rows."
        )
    if not (len(targets) and targets.dtype.kind in "biuU"):  # those are always labels
        check_array(targets, ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(targets)
    check_consistent_length(X, targets)
    # As in scikit-learn, no index reorders the rows.
    warn_if_indexes_differ(y, groups, "y and groups", "Put them in one order")
    found, positions = np.unique(targets, return_inverse=True)
    if classes is None:
        classes = found
    else:
        positions = _places(found, classes)[positions]

    given = check_sample_weight(sample_weight, len(targets))
    factors = _class_factors(class_weight, classes, positions, given > 0)
    weight = given * factors[positions]
    present = np.bincount(positions, weight, len(classes)) > 0
    if present.sum() < 2:
        raise ValueError(  # scripts may match the words of scikit-learn's SVC
            "Invalid input - all samples with positive weights belong to the same "
            "class. The number of classes has to be greater than one; got "
            f"{present.sum()} class(es): {classes[present].tolist()}."
        )
    return TrainingSet(
        X=X,
        targets=targets,
        classes=classes,
        class_weight=factors,
        labels=classes[present],
        y=np.where(weight > 0, np.cumsum(present)[positions] - 1, -1),
        sample_weight=given,
        weight=None if ((weight == 0) | (weight == 1)).all() else weight,
        groups=None if groups is None else _check_groups(groups, len(targets)),
    )


def _places(found: Values, classes: Values) -> Indices:
    place = {label: index for index, label in enumerate(classes.tolist())}
    if unknown := [label for label in found.tolist() if label not in place]:
        raise ValueError(
            f"y holds {listing(unknown)}, which the fitted model does not know: its "
            f"classes are {listing(place)}. Drop those rows, or label them as in "
            "training."
        )
    return np.array([place[label] for label in found.tolist()])


def check_sample_weight(sample_weight: Data | None, n_rows: int) -> Floats:
    """Return one weight for each row. The errors begin in the words of ``SVC``'s."""
    weight = np.asarray(1.0 if sample_weight is None else sample_weight, dtype=float)
    if weight.ndim == 0:
        weight = np.full(n_rows, weight)
    if weight.shape != (n_rows,):
        raise ValueError(
            "sample_weight and X have incompatible shapes: sample_weight must have "
            f"shape ({n_rows},), one weight a row; got {weight.shape}."
        )
    if (bad := ~(np.isfinite(weight) & (weight >= 0))).any():
        raise ValueError(
            "sample_weight must be finite and not negative; row "
            f"{bad.argmax()} has {weight[bad][0]}."
        )
    if not weight.any():
        raise ValueError(
            "Invalid input - all samples have zero or negative weights. Give some rows "
            "a sample_weight above zero."
        )
    return weight


def _class_factors(
    class_weight: ClassWeight, classes: Values, positions: Indices, kept: Mask
) -> Floats:
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        # As in SVC, from row counts; a class without weight is as good as absent.
        counts = np.bincount(positions[kept], minlength=len(classes))
        mean = counts.sum() / np.count_nonzero(counts)
        return np.where(counts > 0, mean / np.maximum(counts, 1), 0.0)
    labels = classes.tolist()
    if isinstance(class_weight, dict) and set(class_weight) <= set(labels):
        # scikit-learn would look up the text label "1" as the number 1.
        factors = np.array([class_weight.get(label, 1) for label in labels], float)
    else:
        y = classes[positions]
        factors = compute_class_weight(class_weight, classes=classes, y=y)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(
            f"class_weight must be finite and not negative; got {class_weight}."
        )
    return factors


def _check_groups(groups: Data, n_rows: int) -> Values:
    groups = column_or_1d(groups) if np.ndim(groups) == 2 else np.asarray(groups)
    if groups.shape != (n_rows,):
        raise ValueError(
            f"groups must have shape ({n_rows},), one group a row; got {groups.shape}."
        )
    if (missing := pd.isna(groups)).any():
        raise ValueError(
            f"groups is missing on row {missing.argmax()}. Give that row a group of "
            "its own."
        )
    return groups
