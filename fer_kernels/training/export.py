"""Export a network to an ONNX model file."""

from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from fer_kernels import metadata
from fer_kernels.files import write_atomic
from fer_kernels.models import Network
from fer_kernels.onnx_export import convert_initializers_to_fp16, convert_to_onnx
from fer_kernels.training.classifier import Classifier

MAX_PIXEL_VALUE = 255
EXAMPLE_BATCH_SIZE = 2  # `torch.export` treats a dimension of size 1 as static


class ExportWrapper(nn.Module):
    """A network with the preprocessing and calibration that a model file includes.

    Args:
        network: The trained network.
        info: Its metadata, which supplies the temperature and the `mirror` setting.
    """

    def __init__(self, network: Network, info: metadata.ModelInfo) -> None:
        super().__init__()
        self.classifier = Classifier(network, mirror=bool(info.config.get("model", {}).get("mirror")))
        self.temperature = info.temperature

    def forward(self, faces: Tensor) -> Tensor:
        """Classify face crops.

        Args:
            faces: uint8 RGB crops, shape (N, H, W, 3).

        Returns:
            Calibrated probabilities, shape (N, num_classes).
        """
        images = faces.permute(0, 3, 1, 2).float() / MAX_PIXEL_VALUE
        return (self.classifier(images) / self.temperature).softmax(1)


def export_model(network: Network, info: metadata.ModelInfo, path: Path, half: bool = False) -> None:
    """Write a model file atomically.

    Args:
        network: The trained network. It is moved to the CPU, converted to float32 and switched to evaluation mode.
        info: The metadata to store.
        path: The output file.
        half: Whether to store large weight tensors in float16.
    """
    example_input = torch.zeros(EXAMPLE_BATCH_SIZE, info.crop.size, info.crop.size, 3, dtype=torch.uint8)
    model = convert_to_onnx(
        ExportWrapper(network, info).cpu().float(), example_input, [metadata.INPUT_NAME, metadata.OUTPUT_NAME]
    )
    if half:
        convert_initializers_to_fp16(model)
    graph_bytes = model.SerializeToString()
    properties = {metadata.CHECKSUM_KEY: metadata.compute_checksum(graph_bytes), metadata.METADATA_KEY: info.to_json()}
    metadata_message = onnx.ModelProto()
    onnx.helper.set_model_props(metadata_message, properties)
    # Protobuf merges concatenated messages, so the checksummed graph remains an unmodified prefix of the file.
    write_atomic(path, graph_bytes + metadata_message.SerializeToString())
