"""Export to ONNX."""

import json
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils.validation import check_is_fitted

from .. import __version__
from .._extras import needs_extra
from .model_file import layers_of, split_model

with needs_extra("onnx"):
    import onnx
    from onnx import helper, numpy_helper

# Old enough for every runtime in use.
_IR_VERSION = 8
_OPSETS = {"": 15, "ai.onnx.ml": 2}


class _Graph:
    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype
        self.float_type = helper.np_dtype_to_tensor_dtype(dtype)
        self.inputs: list[onnx.ValueInfoProto] = []
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def input(self, name: str, element_type: int, width: int) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, element_type, ["rows", width]))
        return name

    def apply(self, op: str, *operands: Any, output: str = "", **attributes: Any) -> str:
        """Add a node and return its output's name. An operand is such a name, or an array."""
        names = [x if isinstance(x, str) else self._constant(x) for x in operands]
        output = output or f"{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [output], **attributes))
        return output

    def _constant(self, values: np.ndarray) -> str:
        values = values.astype(self.dtype) if values.dtype.kind == "f" else values
        self.constants.append(numpy_helper.from_array(values, f"constant_{len(self.constants)}"))
        return self.constants[-1].name


def to_onnx(model: Any, *, dtype: DTypeLike = np.float32) -> onnx.ModelProto:
    """Return a linear model or a network, with any stored preparation, as an ONNX model.

    Its input "X" holds the numbers, as `dtype`: float32 or float64. A model trained on text
    columns also takes "text", as strings. The metadata "X" and "text" list their columns, where
    those have names. The outputs are "label" and "probabilities".
    """
    preparation, classifier = split_model(model)
    check_is_fitted(classifier)
    layers = layers_of(classifier)
    if not layers or not hasattr(classifier, "n_threads"):
        raise TypeError(
            f"only fastsoftmax's linear models and network export, not {type(classifier).__name__}"
        )
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
    graph = _Graph(np.dtype(dtype))
    if preparation is None:
        values = graph.input("X", graph.float_type, classifier.n_features_in_)
        columns = {"X": list(getattr(classifier, "feature_names_in_", []))}
    else:
        values = _prepare(graph, preparation)
        columns = {"X": preparation.numbers_, "text": list(preparation.categories_)}

    for weights, intercepts in layers[:-1]:
        values = graph.apply("Relu", graph.apply("Gemm", values, weights, intercepts))
    weights, intercepts = layers[-1]
    if len(intercepts) == 1:  # two classes, the first of which scores zero
        weights, intercepts = np.pad(weights, [(0, 0), (1, 0)]), np.pad(intercepts, (1, 0))
    scores = graph.apply("Gemm", values, weights, intercepts)
    graph.apply("Softmax", scores, output="probabilities", axis=1)
    classes = np.array(classifier.classes_.tolist())
    if classes.dtype.kind not in "bi":
        classes = classes.astype(np.int64 if classes.dtype.kind == "f" else object)
    graph.apply(
        "Gather", classes, graph.apply("ArgMax", scores, axis=1, keepdims=0), output="label"
    )

    outputs = [
        helper.make_tensor_value_info("label", graph.constants[-1].data_type, ["rows"]),
        helper.make_tensor_value_info("probabilities", graph.float_type, ["rows", len(classes)]),
    ]
    name = type(classifier).__name__
    exported = helper.make_model(
        helper.make_graph(graph.nodes, name, graph.inputs, outputs, graph.constants),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        producer_name="fastsoftmax",
        producer_version=__version__,
    )
    lists = {**columns, "classes": classes.tolist()}
    helper.set_model_props(exported, {key: json.dumps(x) for key, x in lists.items() if x})
    return exported


def _prepare(graph: _Graph, preparation: Any) -> str:
    parts = []
    if preparation.numbers_:
        X = graph.input("X", graph.float_type, len(preparation.numbers_))
        parts.append(graph.apply("Where", graph.apply("IsNaN", X), preparation.fill_, X))
    if preparation.categories_:
        text = graph.input("text", onnx.TensorProto.STRING, len(preparation.categories_))
        for i, categories in enumerate(preparation.categories_.values()):
            column = graph.apply("Gather", text, np.array(i, np.int64), axis=1)
            encoded = graph.apply(
                "OneHotEncoder", column, domain="ai.onnx.ml", cats_strings=categories, zeros=1
            )
            parts.append(graph.apply("Cast", encoded, to=graph.float_type))
    return graph.apply("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
