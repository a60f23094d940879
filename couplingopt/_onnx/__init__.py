"""Export to ONNX. Only this file loads without the ``onnx`` extra."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx import ModelProto
    from sklearn.base import BaseEstimator

    from .._base.containers import Data


def to_onnx(model: "BaseEstimator", X: "Data") -> "ModelProto":
    """Export a fitted SVM classifier as a graph that plain onnxruntime can run.

    The graph computes the kernel, the calibration and the exact coupling in float64,
    with standard operators only.

    Parameters
    ----------
    model : estimator
        A fitted :class:`SVC`, :class:`NuSVC`, :class:`CoupledSVC` or
        :class:`CoupledSVCCV` with the default rule. It may end a pipeline whose other
        steps skl2onnx can convert, or be the best model of a search.
    X : array-like, sparse matrix or frame
        Example rows, such as ``X[:1]``. They fix the input's type: float32 stays
        float32, and other numbers become float64. The graph is tried on the first 256.

    Returns
    -------
    onnx.ModelProto
        Its input is the dense table ``X``, or one input for each column of a frame
        that goes to a ``ColumnTransformer``. Its outputs are ``label``, as from
        ``predict``, and ``probabilities``, in the order of ``classes_``. With
        ``probability=False`` the second is ``scores``, as from ``decision_function``.

    Raises
    ------
    ValueError
        For another classifier, another rule, a callable kernel, or a step that
        skl2onnx cannot convert. The message names it.

    Warns
    -----
    UserWarning
        If the graph and the model differ by more than 1e-5 on the example.

    Examples
    --------
    >>> import couplingopt as co
    >>> import onnxruntime
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> graph = co.to_onnx(co.SVC(probability=True).fit(X, y), X[:1])
    >>> session = onnxruntime.InferenceSession(graph.SerializeToString())
    >>> label, probabilities = session.run(None, {"X": X[[0, 100]]})
    >>> label.tolist()
    [0, 2]
    """
    needed = ("onnx", "onnxruntime")
    if missing := [name for name in needed if find_spec(name) is None]:
        raise ImportError(
            f"to_onnx needs the onnx extra. Run: pip install {' '.join(missing)} "
            "skl2onnx"
        )
    from .export import export

    return export(model, X)
