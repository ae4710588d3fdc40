"""Load an ONNX model file and classify face crops with it."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fer_kernels import metadata, resources
from fer_kernels.detection.mtcnn import Detection
from fer_kernels.errors import UserError
from fer_kernels.inference.results import Box, Face
from fer_kernels.media.pyramid import ImagePyramid
from fer_kernels.onnx_sessions import open_session

BATCH_SIZE = 8  # a larger batch does not fit in the CPU cache, and is not faster


class FaceCrop(NamedTuple):
    """A cropped face before classification.

    Attributes:
        box: The face box as (x1, y1, x2, y2), clipped to the image.
        score: The detector's score, or None if the entire image is the face.
        crop: The network input, a uint8 RGB array of shape (size, size, 3).
    """

    box: Box
    score: float | None
    crop: np.ndarray


class OnnxClassifier:
    """An expression classifier that runs in ONNX Runtime. It is thread-safe.

    Args:
        model: The name of a bundled model, or the path of an exported `.onnx` file.

    Attributes:
        path: The model file.
        info: The metadata in the file, which includes the classes and the crop settings.

    Raises:
        UserError: The file is missing, damaged, not a fer-kernels model, or in a newer format.
    """

    def __init__(self, model: str | Path) -> None:
        self.path = resources.resolve_path("model", model, resources.list_models())
        content = self.path.read_bytes()
        try:
            self._session = open_session(content)
            properties = self._session.get_modelmeta().custom_metadata_map
        except Exception as error:  # ONNX Runtime's exceptions have no common base class
            raise UserError(
                f"{self.path} is not a model, or is damaged; use an .onnx file written by `fit` or `export`"
            ) from error
        self.info = metadata.ModelInfo.from_json(properties.get(metadata.METADATA_KEY), self.path)
        if not metadata.verify_checksum(content, properties):
            raise UserError(
                f"{self.path} is damaged (checksum mismatch); copy or export it again, or, if you edited the graph, "
                f"remove {metadata.CHECKSUM_KEY} from its metadata"
            )
        self._validate_signature()

    def _validate_signature(self) -> None:
        """Check the names and per-sample shapes of the graph's input and output against the metadata."""
        size = self.info.crop.size
        expected = [(metadata.INPUT_NAME, [size, size, 3]), (metadata.OUTPUT_NAME, [len(self.info.classes)])]
        tensors = [*self._session.get_inputs(), *self._session.get_outputs()]
        actual = [(tensor.name, tensor.shape[1:]) for tensor in tensors]
        if actual != expected:
            raise UserError(
                f"{self.path} is damaged: its classes and crop size require the input and output {expected}, "
                f"but the graph has {actual}; export it again"
            )

    def compute_sha256(self) -> str:
        """Return the hexadecimal SHA-256 digest of the model file."""
        return hashlib.sha256(self.path.read_bytes()).hexdigest()

    def crop_face(self, image: ImagePyramid, detection: Detection | None = None) -> FaceCrop:
        """Crop a face with the model's crop settings.

        Args:
            image: The source image.
            detection: The face, or None to use the entire image.

        Returns:
            The network input, with the box and score to report.
        """
        if detection is None:
            return FaceCrop((0, 0, image.width, image.height), None, self.info.crop.crop_face(image))
        x1, y1, x2, y2 = np.clip(detection.box, 0, [image.width, image.height] * 2).tolist()
        box = round(x1), round(y1), round(x2), round(y2)
        return FaceCrop(box, detection.score, self.info.crop.crop_face(image, detection.box))

    def predict_probabilities(self, crops: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        """Run the network.

        Args:
            crops: N uint8 RGB arrays of shape (size, size, 3), where size is `info.crop.size`.

        Returns:
            Float32 probabilities of shape (N, num_classes).

        Raises:
            UserError: The model's output contains NaN or infinity.
        """
        if len(crops) == 0:
            return np.empty((0, len(self.info.classes)), np.float32)
        batch_outputs = []
        for start in range(0, len(crops), BATCH_SIZE):
            batch = np.stack(list(crops[start : start + BATCH_SIZE]))
            batch_outputs.append(self._session.run(None, {metadata.INPUT_NAME: batch})[0])
        probabilities = np.concatenate(batch_outputs)
        if not np.isfinite(probabilities).all():
            raise UserError(
                f"{self.path} returned NaN or infinite probabilities; retrain it with normalize=true on the kernels"
            )
        return probabilities

    def build_face(self, face_crop: FaceCrop, probabilities: np.ndarray, track_id: int | None = None) -> Face:
        """Combine a crop with its `probabilities` of shape (num_classes,) and its optional track ID."""
        class_probabilities = dict(zip(self.info.classes, probabilities.tolist(), strict=True))
        expression = max(class_probabilities, key=class_probabilities.__getitem__)
        confidence = class_probabilities[expression]
        return Face(
            box=face_crop.box,
            score=face_crop.score,
            expression=expression,
            confidence=confidence,
            uncertain=confidence < self.info.uncertain_below,
            probabilities=class_probabilities,
            track=track_id,
        )

    def classify_crops(self, face_crops: Sequence[FaceCrop]) -> list[Face]:
        """Classify crops, and return one `Face` for each, in the same order."""
        probabilities = self.predict_probabilities([face_crop.crop for face_crop in face_crops])
        return [self.build_face(face_crop, row) for face_crop, row in zip(face_crops, probabilities, strict=True)]
