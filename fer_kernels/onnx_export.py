"""Convert a torch module to a self-contained ONNX model."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

OPSET_VERSION = 18

# Smaller tensors stay in float32, because converting them saves little space.
FP16_MIN_ELEMENT_COUNT = 1024
# If a tensor's largest magnitude is in this range, float16 stores every element to three digits of that magnitude.
FP16_MIN_MAGNITUDE = 1e-3
FP16_MAX_MAGNITUDE = 6e4


def convert_to_onnx(module: nn.Module, example_input: Tensor, tensor_names: list[str]) -> onnx.ModelProto:
    """Export a module with a dynamic batch dimension.

    Args:
        module: The module to export. It is switched to evaluation mode.
        example_input: An input for tracing, shape (N, ...).
        tensor_names: The name of the graph's input, followed by the names of its outputs.

    Returns:
        The model, with its weights embedded and without local file paths.
    """
    with _suppress_exporter_messages():
        program = torch.onnx.export(
            module.eval(),
            (example_input,),
            input_names=tensor_names[:1],
            output_names=tensor_names[1:],
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
            opset_version=OPSET_VERSION,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    for element in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer, *graph.value_info):
        del element.metadata_props[:]  # the exporter stores stack traces here, which contain local paths
    return model


@contextmanager
def _suppress_exporter_messages() -> Iterator[None]:
    """Hide warnings and log records below ERROR, and restore both settings on exit."""
    previous_level = logging.root.manager.disable
    logging.disable(max(previous_level, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous_level)


def can_store_as_fp16(weights: np.ndarray) -> bool:
    """Check whether a tensor is worth storing in float16, and fits its range.

    Args:
        weights: An array of any shape and dtype.

    Returns:
        True for a float32 array of at least `FP16_MIN_ELEMENT_COUNT` elements whose largest magnitude is between
        `FP16_MIN_MAGNITUDE` and `FP16_MAX_MAGNITUDE`.
    """
    if weights.dtype != np.float32 or weights.size < FP16_MIN_ELEMENT_COUNT:
        return False
    return bool(FP16_MIN_MAGNITUDE < np.abs(weights).max() < FP16_MAX_MAGNITUDE)


def convert_initializers_to_fp16(model: onnx.ModelProto) -> None:
    """Store the initializers that `can_store_as_fp16` accepts in float16.

    Each is followed by a cast to float32, which a runtime evaluates once when it loads the model.

    Args:
        model: The model, modified in place.
    """
    for initializer in model.graph.initializer:
        weights = numpy_helper.to_array(initializer)
        if not can_store_as_fp16(weights):
            continue
        fp32_name = initializer.name
        fp16_name = f"{fp32_name}.half"
        initializer.CopyFrom(numpy_helper.from_array(weights.astype(np.float16), fp16_name))
        model.graph.node.insert(0, onnx.helper.make_node("Cast", [fp16_name], [fp32_name], to=onnx.TensorProto.FLOAT))
