"""The Python API for prediction."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import batched
from pathlib import Path

import numpy as np
from PIL import Image

from fer_kernels.detection.mtcnn import MapFn, validate_min_face
from fer_kernels.detection.mtcnn_sessions import get_default_detector
from fer_kernels.errors import UserError
from fer_kernels.inference.model import BATCH_SIZE, FaceCrop, OnnxClassifier
from fer_kernels.inference.results import Face, Frame
from fer_kernels.inference.stream import FaceStream
from fer_kernels.media.image import DecodeError
from fer_kernels.media.limits import MAX_MEGAPIXELS
from fer_kernels.media.pyramid import ImagePyramid, ImageSource
from fer_kernels.media.video import VideoReader
from fer_kernels.parallel import ordered_map, parallel_map
from fer_kernels.resources import DEFAULT_MODEL

_MAX_CHANNELS = 4  # a 3D array with a longer last axis is a batch of grayscale images


class Recognizer:
    """Detects faces and classifies their expressions. It is thread-safe.

    Args:
        model: The name of a bundled model, or the path of an `.onnx` file written by `fit` or `export`.
        min_face: The minimum face size in pixels, at least 12. The default is 1/40 of the image's short side, and
            at least 24.
        max_megapixels: A larger file is rejected before it is decoded. Pillow's own limit, 179 megapixels by
            default, also applies; set `PIL.Image.MAX_IMAGE_PIXELS` to raise it.

    Raises:
        UserError: An argument is out of range, or the model cannot be loaded.
    """

    def __init__(
        self, model: str | Path = DEFAULT_MODEL, min_face: float | None = None, max_megapixels: float = MAX_MEGAPIXELS
    ) -> None:
        validate_min_face(min_face)
        if not 0 < max_megapixels < math.inf:
            raise UserError(
                f"max_megapixels must be positive and finite, got {max_megapixels:g}", parameter="max_megapixels"
            )
        self.model = OnnxClassifier(model)
        self.min_face = min_face
        self.max_megapixels = max_megapixels

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of the probabilities."""
        return list(self.model.info.classes)

    def uses_detector(self, cropped: bool = False) -> bool:
        """Return whether prediction with this value of `cropped` runs face detection."""
        return not cropped and self.model.info.crop.mode != "none"

    def predict(self, image: ImageSource, cropped: bool = False) -> list[Face]:
        """Detect and classify the faces in an image.

        Args:
            image: A path, the content of an image file, a PIL image, or an array. An array is grayscale (H, W),
                RGB (H, W, 3) or RGBA (H, W, 4), with dtype uint8, uint16, or floating-point in [0, 1].
            cropped: Treat the image as one cropped face, and skip detection.

        Returns:
            The faces, largest first.

        Raises:
            UserError: The image cannot be decoded, exceeds a size limit, or has an unsupported type.
        """
        with _prefix_errors_with_path(image):
            face_crops = self.detect_and_crop(ImagePyramid(image, self.max_megapixels), cropped, parallel_map)
            return self.model.classify_crops(face_crops)

    def detect_and_crop(self, image: ImagePyramid, cropped: bool = False, map_fn: MapFn = map) -> list[FaceCrop]:
        """Detect and crop the faces in an image, without classifying them.

        Args:
            image: The source image.
            cropped: Treat the image as one cropped face, and skip detection.
            map_fn: Passed to `MTCNNDetector.detect`.

        Returns:
            The crops, largest face first.
        """
        if not self.uses_detector(cropped):
            return [self.model.crop_face(image)]
        detections = get_default_detector().detect(image, self.min_face, map_fn)
        # Crop the smallest face first. It needs the finest pyramid level, from which the coarser levels are then
        # computed without decoding the file again.
        face_crops = [self.model.crop_face(image, detection) for detection in reversed(detections)]
        return face_crops[::-1]

    def classify(self, crops: Iterable[ImageSource] | np.ndarray) -> np.ndarray:
        """Classify cropped faces of any size.

        Args:
            crops: N images of the types that `predict` accepts, or an array of shape (N, H, W) or (N, H, W, 3).

        Returns:
            Probabilities of shape (N, num_classes), in the order of `classes`.

        Raises:
            UserError: `crops` is a single image, or an image cannot be decoded.
        """
        if _is_single_image(crops):
            raise UserError(
                "expected crops to be a list of images or an array of shape (N, H, W) or (N, H, W, 3), "
                "got a single image; wrap it in a list"
            )
        batches = list(batched(crops, BATCH_SIZE, strict=False))
        if len(batches) <= 1:  # a thread pool would only add overhead
            return self._classify_batch(batches[0] if batches else ())
        return np.concatenate(list(ordered_map(self._classify_batch, batches)))

    def _classify_batch(self, sources: tuple[ImageSource, ...]) -> np.ndarray:
        network_inputs = []
        for source in sources:
            with _prefix_errors_with_path(source):
                network_inputs.append(self.model.info.crop.crop_face(ImagePyramid(source, self.max_megapixels)))
        return self.model.predict_probabilities(network_inputs)

    def stream(self, smooth: bool = True, cropped: bool = False) -> FaceStream:
        """Create a stream that tracks faces through one sequence of frames, such as a camera feed.

        Args:
            smooth: Smooth the probabilities of each track over time.
            cropped: Treat each frame as one cropped face, and skip detection.

        Returns:
            A stream with no tracks. Pass each frame to its `feed` method.
        """
        detector = get_default_detector() if self.uses_detector(cropped) else None
        return FaceStream(self.model, detector, self.min_face, smooth, self.max_megapixels)

    def predict_video(
        self, path: str | os.PathLike[str], smooth: bool = True, cropped: bool = False
    ) -> Iterator[Frame]:
        """Track and classify the faces in a video, or in an animated GIF, PNG or WebP file.

        Args:
            path: The file.
            smooth: Smooth the probabilities of each track over time.
            cropped: Treat each frame as one cropped face, and skip detection.

        Returns:
            An iterator of all frames, which decodes them lazily.

        Raises:
            UserError: The file is not a supported video, or exceeds a size limit. For a corrupt or truncated
                file, the iterator raises this after the last decodable frame.
        """
        with _prefix_errors_with_path(path):
            video = VideoReader(Path(path), self.max_megapixels)

        def read_frames() -> Iterator[tuple[float, np.ndarray]]:
            with _prefix_errors_with_path(path):
                yield from video

        return self.stream(smooth, cropped).run(read_frames())


def _is_single_image(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 2 or (value.ndim == 3 and value.shape[2] <= _MAX_CHANNELS)
    return isinstance(value, str | os.PathLike | bytes | Image.Image)


@contextmanager
def _prefix_errors_with_path(source: ImageSource) -> Iterator[None]:
    try:
        yield
    except DecodeError as error:
        if isinstance(source, str | os.PathLike):
            message = f"{os.fspath(source)}: {error}"
            raise DecodeError(message, parameter=error.parameter, time_s=error.time_s) from error
        raise
