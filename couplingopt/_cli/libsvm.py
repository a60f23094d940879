"""Data sets in LIBSVM's format: a label, then pairs such as ``3:0.5``."""

import io
import re

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.datasets import load_svmlight_file

from .._io.form import Form
from .._io.messages import log, quote
from .._io.source import File

_PAIR = re.compile(r"(\d{1,9}|qid):[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def read_libsvm(
    file: File, form: Form
) -> tuple[csr_matrix, NDArray[np.object_], NDArray[np.int64]]:
    """Return the features, the labels and any query IDs."""
    text = file.text(form.encoding).replace("\r\n", "\n").replace("\r", "\n")
    try:
        features, labels, queries = _load(text)
    except (ValueError, OverflowError) as error:
        raise ValueError(
            _fault(text) or f"this LIBSVM file is wrong ({error})."
        ) from None
    if np.isinf(features.data).any() or not np.isfinite(labels).all():
        raise ValueError(_fault(text) or "a value is infinite. Correct it.")
    log.info("The file is read as LIBSVM format, where a feature left out is 0.")
    return features, np.array([f"{label:.15g}" for label in labels], object), queries


def _load(text: str) -> tuple[csr_matrix, np.ndarray, np.ndarray]:
    return load_svmlight_file(io.BytesIO(text.encode(errors="replace")), query_id=True)


def _fault(text: str) -> str | None:
    """Name the first line that is wrong, which scikit-learn does not."""
    for number, line in enumerate(text.split("\n"), 1):
        label, *pairs = line.partition("#")[0].split() or ["0"]
        if not _PAIR.fullmatch(f"0:{label}"):
            return f"line {number}: the label {quote(label)} is not one number."
        if wrong := [pair for pair in pairs if not _PAIR.fullmatch(pair)]:
            return f"line {number}: {quote(wrong[0])} is not a feature such as 3:0.5."
        places = [int(pair.partition(":")[0]) for pair in pairs if pair[0] != "q"]
        if places != sorted(set(places)):
            return f"line {number}: the features' numbers must rise. Sort them."
    return None
