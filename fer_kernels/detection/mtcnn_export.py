"""Build ONNX graphs from facenet-pytorch's MTCNN weights, using the operators that are fastest in ONNX Runtime.

Each graph takes `images` of shape (N, H, W, 3) in [0, 255], and returns box offsets and face scores. torch is used
only to read the weights, because its ONNX exporter would add seven seconds to the first run.
"""

from importlib.metadata import distribution
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

OPSET_VERSION = 18
IR_VERSION = 10
CHANNEL_BLOCK_SIZE = 16  # the largest block of channels in ONNX Runtime's optimized NCHWc layout
# MTCNN normalizes its input as (pixel - PIXEL_MEAN) / PIXEL_SCALE.
PIXEL_MEAN = 127.5
PIXEL_SCALE = 128
POOL_STRIDE = 2
# For each stage, the size of the max pooling that follows each convolution, or None for no pooling.
POOL_SIZES = {"pnet": (2, None, None), "rnet": (3, 3, None), "onet": (3, 3, 2, None)}
# The axis along which each parameter depends on the output channels of the first convolution.
_FIRST_LAYER_CHANNEL_AXES = {"conv1.weight": 0, "conv1.bias": 0, "prelu1.weight": 0, "conv2.weight": 1}

Weights = dict[str, np.ndarray]


class _GraphBuilder:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def add_node(self, op_type: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Append a node whose inputs are value names or constant arrays, and return the name of its output."""
        input_names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output_name = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(op_type, input_names, [output_name], **attributes))
        return output_name

    def _add_constant(self, values: np.ndarray) -> str:
        if values.dtype.kind == "f":
            values = values.astype(np.float32)
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(values, name))
        return name

    def serialize(self, *output_names: str) -> bytes:
        inputs = [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, ["N", "H", "W", 3])]
        outputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in output_names]
        graph = helper.make_graph(self._nodes, "mtcnn", inputs, outputs, self._constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET_VERSION)], ir_version=IR_VERSION)
        return model.SerializeToString()


def build_mtcnn_graphs() -> dict[str, bytes]:
    """Return the serialized ONNX model of each stage, keyed by the field names of `MTCNNStages`."""
    graphs = {}
    for stage_name, pool_sizes in POOL_SIZES.items():
        weights = _load_weights(stage_name)
        _fold_input_normalization(weights)
        _pad_first_layer_channels(weights)
        graphs[stage_name] = _build_stage_graph(weights, pool_sizes)
    return graphs


def _load_weights(stage_name: str) -> Weights:
    path = distribution("facenet-pytorch").locate_file(f"facenet_pytorch/data/{stage_name}.pt")
    # torch cannot read this legacy format with weights_only=True. The file is part of a pinned dependency, so it is
    # as trusted as that dependency's code.
    state_dict = torch.load(str(path), weights_only=False)
    return {key: tensor.double().numpy() for key, tensor in state_dict.items()}


def _fold_input_normalization(weights: Weights) -> None:
    """Modify the first convolution in place so that it accepts unnormalized pixels."""
    weights["conv1.weight"] /= PIXEL_SCALE
    weights["conv1.bias"] -= PIXEL_MEAN * weights["conv1.weight"].sum((1, 2, 3))


def _pad_first_layer_channels(weights: Weights) -> None:
    """Zero-pad the output channels of the first convolution in place, to a multiple of `CHANNEL_BLOCK_SIZE`."""
    padding = -len(weights["conv1.bias"]) % CHANNEL_BLOCK_SIZE
    for key, axis in _FIRST_LAYER_CHANNEL_AXES.items():
        pad_widths = [(0, 0)] * weights[key].ndim
        pad_widths[axis] = (0, padding)
        weights[key] = np.pad(weights[key], pad_widths)


def _add_prelu(graph: _GraphBuilder, x: str, slopes: np.ndarray) -> str:
    """Add PReLU as `slopes * x + (1 - slopes) * relu(x)`, using depthwise 1x1 convolutions.

    The PRelu operator does not support the NCHWc layout, and using it doubles the run time.
    """

    def add_channel_scaling(value: str, factors: np.ndarray) -> str:
        return graph.add_node("Conv", value, factors.reshape(-1, 1, 1, 1), group=len(factors))

    linear_term = add_channel_scaling(x, slopes)
    relu_term = add_channel_scaling(graph.add_node("Relu", x), 1 - slopes)
    return graph.add_node("Add", linear_term, relu_term)


def _build_stage_graph(weights: Weights, pool_sizes: tuple[int | None, ...]) -> bytes:
    graph = _GraphBuilder()

    def add_layer(x: str, name: str, weight: np.ndarray, bias: np.ndarray) -> str:
        if name.startswith("conv"):
            return graph.add_node("Conv", x, weight, bias)
        return graph.add_node("Gemm", x, weight, bias, transB=1)

    def get_parameters(name: str) -> tuple[np.ndarray, np.ndarray]:
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    x = graph.add_node("Transpose", "images", perm=[0, 3, 1, 2])
    for index, pool_size in enumerate(pool_sizes, 1):
        x = graph.add_node("Conv", x, *get_parameters(f"conv{index}"))
        x = _add_prelu(graph, x, weights[f"prelu{index}.weight"])
        if pool_size is not None:
            x = graph.add_node("MaxPool", x, kernel_shape=[pool_size] * 2, strides=[POOL_STRIDE] * 2, ceil_mode=1)

    index = len(pool_sizes) + 1
    if f"dense{index}.weight" in weights:  # R-Net and O-Net; P-Net is fully convolutional
        x = graph.add_node("Flatten", graph.add_node("Transpose", x, perm=[0, 3, 2, 1]))
        x = graph.add_node("Gemm", x, *get_parameters(f"dense{index}"), transB=1)
        x = graph.add_node("PRelu", x, weights[f"prelu{index}.weight"])
        head_name = f"dense{index + 1}"
    else:
        head_name = f"conv{index}"

    # The softmax of two logits equals the sigmoid of their difference.
    weight, bias = get_parameters(f"{head_name}_1")
    logits = add_layer(x, head_name, weight[1:] - weight[:1], bias[1:] - bias[:1])
    scores = graph.add_node("Squeeze", graph.add_node("Sigmoid", logits), np.array([1], np.int64))
    offsets = add_layer(x, head_name, *get_parameters(f"{head_name}_2"))
    return graph.serialize(offsets, scores)
