"""The face crop that both training and prediction use."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import cv2
import numpy as np

from fer_kernels.errors import UserError
from fer_kernels.media.pyramid import ImagePyramid

CropMode = Literal["mtcnn", "given", "none"]


@dataclass(frozen=True)
class CropConfig:
    """The settings that convert an image to a network input. The field names are stored in model files.

    The default `margin` and `offset` are medians over the FER2013 training set, so a face that is cropped from a
    photo has the same framing as FER2013.

    Attributes:
        mode: How a dataset's images are cropped. `mtcnn` detects the face, `given` uses the labeled box or treats
            the image as a cropped face, and `none` uses the entire image, in prediction too.
        size: The width and height of the crop, in pixels.
        margin: The side length of the crop box, divided by the mean of the face box's width and height.
        offset: The downward shift of the crop box from the face box's center, as a fraction of its side length.
        detail: The resolution of the training images in pixels, if they were upscaled to `size`. A face with a
            higher resolution is first downscaled to it, because the network was not trained on finer detail.

    Raises:
        UserError: A field is out of range.
    """

    mode: CropMode = "mtcnn"
    size: int = 100
    margin: float = 1.07
    offset: float = -0.01
    detail: int | None = None

    def __post_init__(self) -> None:
        if self.mode not in get_args(CropMode):
            raise UserError(f"crop must be one of {', '.join(get_args(CropMode))}, got {self.mode!r}")
        if self.detail is not None and self.detail < 1:
            raise UserError(f"crop detail must be at least 1, got detail={self.detail}")
        if not (self.size > 0 and self.margin > 0):
            raise UserError(f"crop size and margin must be positive, got size={self.size}, margin={self.margin}")

    def compute_crop_box(self, box: Sequence[float]) -> tuple[float, float, float, float]:
        """Return the square region to crop for a face `box`. Both are (x1, y1, x2, y2)."""
        x1, y1, x2, y2 = box
        half_size = self.margin * (x2 - x1 + y2 - y1) / 4
        center_x = (x1 + x2) / 2
        center_y = (y1 + y2) / 2 + 2 * half_size * self.offset
        return center_x - half_size, center_y - half_size, center_x + half_size, center_y + half_size

    def crop_face(self, image: ImagePyramid, box: Sequence[float] | None = None) -> np.ndarray:
        """Crop a face and resize it to the network's input size.

        Args:
            image: The source image.
            box: The face box as (x1, y1, x2, y2), or None to use the entire image.

        Returns:
            A uint8 RGB array of shape (size, size, 3).
        """
        crop_box = image.bounds if box is None else self.compute_crop_box(box)
        crop = image.crop_and_resize(crop_box, self.size, bicubic=True)
        x1, y1, x2, y2 = crop_box
        if self.detail is None or self.detail >= min(self.size, x2 - x1, y2 - y1):
            return crop
        return self.crop_face(ImagePyramid(_downsample(crop, self.detail)))


def _downsample(crop: np.ndarray, output_size: int) -> np.ndarray:
    matrix = _build_downsample_matrix(len(crop), output_size)
    channels = matrix @ np.stack(cv2.split(crop), dtype=np.float32) @ matrix.T
    return cv2.merge(list(channels.round().clip(0, 255).astype(np.uint8)))


@functools.cache
def _build_downsample_matrix(input_size: int, output_size: int) -> np.ndarray:
    """Return the pseudoinverse of bicubic upscaling, so that an already upscaled face loses no further detail."""
    identity = np.eye(output_size, dtype=np.float32)
    return np.linalg.pinv(cv2.resize(identity, (output_size, input_size), interpolation=cv2.INTER_CUBIC))
