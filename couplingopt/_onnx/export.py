"""Joining a pipeline's steps and its classifier into one checked model."""

import warnings

import numpy as np
from onnx import ModelProto, TensorProto, helper
from sklearn.base import BaseEstimator
from sklearn.preprocessing import StandardScaler

from .. import __version__
from .._base.containers import Data, count_rows, in_memory, take
from .classifier import Exportable, check_exportable, classifier_outputs
from .graph import Graph, Tensor
from .steps import (
    Example,
    convert_steps,
    inputs_of,
    open_session,
    pop_scaler,
    read_example,
    standardised,
    unwrap,
)

_MOST_BYTES = 2**31 - 2**20  # of one protobuf message
_CHECKED_ROWS = 256
_TOLERANCE = 1e-5


def export(model: BaseEstimator, X: Data) -> ModelProto:
    """Do the work of :func:`couplingopt.to_onnx`."""
    steps, final = unwrap(model)
    classifier, scaler = check_exportable(final), pop_scaler(steps)
    X = in_memory(X)
    X = take(X, slice(_CHECKED_ROWS)) if count_rows(X) > _CHECKED_ROWS else X
    example = read_example(X, steps)
    has_probabilities = hasattr(classifier, "predict_proba")
    expected = (model.predict_proba if has_probabilities else model.decision_function)(
        X
    )
    exported = _with_classifier(convert_steps(steps, example), scaler, classifier)
    _compare(exported, example, expected)
    return exported


def _with_classifier(
    model: ModelProto, scaler: StandardScaler | None, classifier: Exportable
) -> ModelProto:
    """Append the classifier to the graph, and make its outputs the only ones."""
    graph, features = Graph(), model.graph.output[0].name
    rows = standardised(Tensor(graph, features).as_float(), scaler)
    outputs = classifier_outputs(rows, classifier)
    if graph.n_bytes > _MOST_BYTES:
        raise ValueError(
            f"The support vectors take {graph.n_bytes / 2**30:.1f} GB as a dense "
            "table, and an ONNX model holds 2 GB. Use fewer features or rows."
        )
    classes = _storable(classifier.classes_)
    label = graph.apply("Gather", classes, outputs.position)
    kinds = {each.type.tensor_type.elem_type for each in model.graph.input}
    kind = TensorProto.DOUBLE if TensorProto.DOUBLE in kinds else TensorProto.FLOAT
    if taken := {"label", outputs.name} & {each.name for each in model.graph.input}:
        raise ValueError(
            f"The column {taken.pop()!r} has the name of an output. Rename it, and "
            "fit again."
        )
    graph.nodes.append(helper.make_node("Identity", [label.name], ["label"]))
    values = [outputs.values.name]
    graph.nodes.append(helper.make_node("Cast", values, [outputs.name], to=kind))

    model.graph.node.extend(graph.nodes)
    model.graph.initializer.extend(graph.constants)
    del model.graph.output[:]
    label_kind = helper.np_dtype_to_tensor_dtype(classes.dtype)
    model.graph.output.extend(
        [
            helper.make_tensor_value_info("label", label_kind, [None]),
            helper.make_tensor_value_info(outputs.name, kind, [None, *outputs.shape]),
        ]
    )
    model.producer_name, model.producer_version = "couplingopt", __version__
    return model


def _storable(classes: np.ndarray) -> np.ndarray:
    """Return the classes as int64, float64, booleans or else text."""
    plain = np.array(classes.tolist())
    if plain.dtype.kind in "bif":
        return plain
    return classes.astype(str).astype(object)


def _compare(model: ModelProto, example: Example, expected: np.ndarray) -> None:
    """Run the graph on the example, since skl2onnx only approximates some steps."""
    feeds = {
        each.name: values.astype(
            helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type)
        )
        for each, values in zip(model.graph.input, inputs_of(example), strict=True)
    }
    _, values = open_session(model).run(None, feeds)
    difference = np.max(np.abs(values - expected) / np.maximum(np.abs(expected), 1))
    if not difference <= _TOLERANCE:
        warnings.warn(
            f"On the example rows the exported model differs from the original by "
            f"{difference:.1g}. skl2onnx computes some steps in float32, and splits "
            "text by its own rules. Pass X as float64, or export the classifier alone.",
            stacklevel=4,
        )
