"""The graph's inputs, and a pipeline's earlier steps, which skl2onnx converts."""

from typing import TypeAlias

import numpy as np
import onnxruntime
import pandas as pd
import sklearn
from onnx import ModelProto, TensorProto, helper
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from .._base.containers import Data, in_memory, to_pandas
from .graph import OPSET, Tensor

Example: TypeAlias = np.ndarray | pd.DataFrame


def unwrap(model: object) -> tuple[list[BaseEstimator], object]:
    """Return the transformers and the final model, through any nesting."""
    if isinstance(model, FrozenEstimator):
        return unwrap(model.estimator)
    if hasattr(model, "best_estimator_"):
        return unwrap(model.best_estimator_)
    if not isinstance(model, Pipeline):
        return [], model
    *earlier, last = (step for _, step in model.steps)
    inner, final = unwrap(last)
    # imbalanced-learn's samplers act only while fitting.
    acting = [
        step
        for step in earlier
        if step not in (None, "passthrough") and not hasattr(step, "fit_resample")
    ]
    return acting + inner, final


def pop_scaler(steps: list[BaseEstimator]) -> StandardScaler | None:
    """Take a final StandardScaler off the steps, for :func:`standardised` to write.

    The usual SVM pipeline then needs no skl2onnx, which can lag behind scikit-learn.
    """
    return steps.pop() if steps and type(steps[-1]) is StandardScaler else None


def standardised(X: Tensor, scaler: StandardScaler | None) -> Tensor:
    """Write the scaler's ``transform``, if there is one."""
    if scaler is not None and scaler.with_mean:
        X -= scaler.mean_.astype(float)
    if scaler is not None and scaler.with_std:
        X /= scaler.scale_.astype(float)
    return X


def read_example(X: Data, steps: list[BaseEstimator]) -> Example:
    """Return the rows as the graph will take them: one array, or named columns."""
    X = to_pandas(in_memory(X))
    if isinstance(X, pd.DataFrame) and _selects_columns(steps):
        return X
    X = np.asarray(X.toarray() if sparse.issparse(X) else X)
    if X.dtype.kind in "OUS" and steps:
        return X.astype(object)
    if X.ndim != 2 or not len(X):
        raise ValueError(
            f"X must be a table of example rows, such as X[:1]; got shape {X.shape}."
        )
    return X if X.dtype == np.float32 else X.astype(np.float64)


def convert_steps(steps: list[BaseEstimator], example: Example) -> ModelProto:
    """Return a model whose one output is what the classifier is given."""
    if not steps:
        kind = helper.np_dtype_to_tensor_dtype(example.dtype)
        rows = helper.make_tensor_value_info("X", kind, [None, example.shape[1]])
        opsets = [helper.make_opsetid("", OPSET)]
        graph = helper.make_graph([], "couplingopt", [rows], [rows])
        version = helper.find_min_ir_version_for(opsets)
        return helper.make_model(graph, opset_imports=opsets, ir_version=version)

    try:
        return _converted(steps, example)
    except ValueError:
        if (narrowed := _in_float32(example)) is None:
            raise
    # Some of the operators that skl2onnx uses exist in float32 only.
    return _taking_float64(_converted(steps, narrowed), example)


def open_session(model: ModelProto) -> onnxruntime.InferenceSession:
    """Load a model, with no output of onnxruntime's own."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # failures arrive as exceptions
    providers = ["CPUExecutionProvider"]
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers)


def inputs_of(example: Example) -> list[np.ndarray]:
    """Return one array for each of the graph's inputs."""
    if isinstance(example, pd.DataFrame):
        return [column.to_numpy()[:, None] for _, column in example.items()]
    return [example]


def _converted(steps: list[BaseEstimator], example: Example) -> ModelProto:
    names = ", ".join(type(step).__name__ for step in steps)
    try:
        import skl2onnx
    except ImportError as error:
        raise ImportError(
            f"The steps before the classifier ({names}) need skl2onnx, which does not "
            f"load beside scikit-learn {sklearn.__version__}: {error}. Upgrade "
            "skl2onnx, use an earlier scikit-learn, or export the classifier alone."
        ) from error

    chain = Pipeline([(f"step{number}", step) for number, step in enumerate(steps)])
    try:
        model = skl2onnx.to_onnx(chain, example, "couplingopt", target_opset=OPSET)
        open_session(_at_our_opset(model))
    except Exception as error:  # the converters' errors share no base class
        raise ValueError(
            f"skl2onnx cannot convert the steps before the classifier ({names}): "
            f"{error}\nReplace that step, or export the classifier alone and "
            "transform the rows first."
        ) from error
    return model


def _in_float32(example: Example) -> Example | None:
    """Return the example with its float64 narrowed, or None if it has none."""
    if isinstance(example, np.ndarray):
        return example.astype(np.float32) if example.dtype == np.float64 else None
    wide = example.select_dtypes(np.float64).columns
    return example.astype(dict.fromkeys(wide, np.float32)) if len(wide) else None


def _taking_float64(model: ModelProto, example: Example) -> ModelProto:
    """Give the inputs the example's float64 again, and narrow them in the graph."""
    for each, values in zip(model.graph.input, inputs_of(example), strict=True):
        if values.dtype != np.float64:
            continue
        narrowed = f"couplingopt_narrowed_{each.name}"
        for node in model.graph.node:
            node.input[:] = [narrowed if n == each.name else n for n in node.input]
        cast = helper.make_node("Cast", [each.name], [narrowed], to=TensorProto.FLOAT)
        model.graph.node.insert(0, cast)
        each.type.tensor_type.elem_type = TensorProto.DOUBLE
    return model


def _selects_columns(steps: list[BaseEstimator]) -> bool:
    """Tell whether the first step picks a frame's columns, which then need names."""
    while steps and isinstance(steps[0], Pipeline):
        steps = [step for _, step in steps[0].steps]
    return bool(steps) and hasattr(steps[0], "transformers_")


def _at_our_opset(model: ModelProto) -> ModelProto:
    """State the version that was asked for; skl2onnx states the oldest that fits."""
    others = {o.domain: o.version for o in model.opset_import if o.domain}
    del model.opset_import[:]
    opsets = [helper.make_opsetid(*each) for each in {"": OPSET, **others}.items()]
    model.opset_import.extend(opsets)
    model.ir_version = helper.find_min_ir_version_for(opsets, ignore_unknown=True)
    return model
