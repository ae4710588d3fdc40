"""The metadata of model files and checkpoints.

A model file is one ONNX graph from `faces`, uint8 RGB of shape (N, size, size, 3), to `probabilities` of shape
(N, num_classes). Its metadata is a JSON object under `METADATA_KEY` and a checksum of the graph under `CHECKSUM_KEY`.
A checkpoint stores the same JSON object.
"""

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from fer_kernels.detection.crop import CropConfig
from fer_kernels.errors import UserError

FORMAT_VERSION = 1
METADATA_KEY = "fer_kernels"
CHECKSUM_KEY = "fer_kernels_checksum"
# The names of the graph's input and output tensors.
INPUT_NAME = "faces"
OUTPUT_NAME = "probabilities"
# Without a fitted threshold, a prediction is uncertain if it is more likely incorrect than correct.
DEFAULT_UNCERTAINTY_THRESHOLD = 0.5


def compute_checksum(graph_bytes: bytes) -> str:
    """Compute the value of `CHECKSUM_KEY`.

    Args:
        graph_bytes: The serialized model without its metadata.

    Returns:
        The byte count and the hexadecimal CRC-32, separated by a colon.
    """
    return f"{len(graph_bytes)}:{zlib.crc32(graph_bytes):08x}"


def verify_checksum(file_bytes: bytes, properties: Mapping[str, str]) -> bool:
    """Check a model file's graph against its checksum. The ONNX parser does not detect corrupted weights.

    Args:
        file_bytes: The content of the file, which starts with the graph.
        properties: The file's ONNX metadata properties.

    Returns:
        True if the checksum matches, or if the file has none.
    """
    expected_checksum = properties.get(CHECKSUM_KEY)
    if expected_checksum is None:
        return True
    byte_count = expected_checksum.partition(":")[0]
    return byte_count.isdecimal() and compute_checksum(file_bytes[: int(byte_count)]) == expected_checksum


@dataclass(frozen=True)
class ModelInfo:
    """The metadata of a model file or a checkpoint. The field names are part of the file format.

    Attributes:
        classes: The class names, in output order.
        crop: The crop settings of the training images.
        temperature: The calibration divisor of the logits. The graph applies it.
        uncertain_below: The confidence threshold below which a prediction is flagged as uncertain.
        scores: The validation metrics. Empty if the model was never validated, and therefore never calibrated.
        config: The training config, with each path reduced to its last component.
    """

    classes: tuple[str, ...]
    crop: CropConfig
    temperature: float = 1.0
    uncertain_below: float = DEFAULT_UNCERTAINTY_THRESHOLD
    scores: Mapping[str, float] = field(default_factory=dict)
    config: Mapping[str, Any] = field(default_factory=dict)

    def to_json(self) -> str:
        """Serialize the fields and the format version."""
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: Any, source: object) -> Self:
        """Parse the output of `to_json`.

        Args:
            text: The value stored under `METADATA_KEY`, or None if the file has none.
            source: The file's path, for error messages.

        Returns:
            The metadata.

        Raises:
            UserError: If `text` is not valid metadata, or its format version is newer than `FORMAT_VERSION`.
        """
        try:
            fields = json.loads(text)
            version = fields.pop("format_version")
            if version <= FORMAT_VERSION:
                fields["classes"] = tuple(fields["classes"])
                fields["crop"] = CropConfig(**fields["crop"])
                return cls(**fields)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"{source} lacks the metadata of a fer-kernels model; use a file written by `fit` or `export`"
            ) from error
        raise UserError(f"{source} has format version {version}, newer than {FORMAT_VERSION}; upgrade fer-kernels")
