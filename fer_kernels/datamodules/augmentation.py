"""Data augmentation for training crops."""

import random
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from fer_kernels.datamodules.face_mask import draw_face_mask

FLIP_PROBABILITY = 0.5
GAMMA_RANGE_PERCENT = (60, 160)
BLUR_SIGMA_RANGE = (0.5, 2)
JPEG_QUALITY_RANGE = (15, 60)
ERASE_SIZE_RANGE = (0.15, 0.45)  # fraction of the image's height or width
PYTHON_SEED_LIMIT = 2**63


@dataclass(frozen=True)
class Augmentation:
    """Augmentation settings. The defaults are those of Mahmoudi et al.

    Attributes:
        rotate: The maximum rotation, in degrees.
        shear: The maximum shear, in degrees. The default is the paper's 0.2, interpreted as radians.
        zoom: The zoom range. Each axis shows a fraction of the image between 1 - zoom and 1 + zoom.
        shift: The maximum translation, as a fraction of the image size.
        flip: Whether to flip images horizontally with probability 0.5.
        gamma: The probability of a random gamma correction.
        blur: The probability of a Gaussian blur, with a sigma of up to 2 pixels.
        jpeg: The probability of JPEG compression, with a quality as low as 15.
        erase: The probability of filling a random rectangle with a random color.
        face_mask: The probability of covering the nose and mouth with a synthetic face mask.
    """

    rotate: float = 20
    shear: float = 11.5
    zoom: float = 0.2
    shift: float = 0
    flip: bool = True
    gamma: float = 0
    blur: float = 0
    jpeg: float = 0
    erase: float = 0
    face_mask: float = 0

    def build_transforms(self) -> list[Any]:
        """Return the enabled albumentations transforms, in the order in which they are applied."""
        import albumentations as A

        has_affine_transform = any((self.rotate, self.shear, self.zoom, self.shift))
        transforms = [
            A.Affine(
                rotate=(-self.rotate, self.rotate),
                shear={"x": (0, 0), "y": (-self.shear, self.shear)},
                scale=(1 / (1 + self.zoom), 1 / (1 - self.zoom)),
                translate_percent={"x": (-self.shift, self.shift), "y": (-self.shift, self.shift)},
                keep_ratio=False,
                border_mode=cv2.BORDER_REPLICATE,
                p=float(has_affine_transform),
            ),
            A.HorizontalFlip(p=FLIP_PROBABILITY if self.flip else 0),
            A.RandomGamma(gamma_limit=GAMMA_RANGE_PERCENT, p=self.gamma),
            A.GaussianBlur(sigma_limit=BLUR_SIGMA_RANGE, p=self.blur),
            A.ImageCompression(quality_range=JPEG_QUALITY_RANGE, p=self.jpeg),
            A.CoarseDropout(
                num_holes_range=(1, 1),
                hole_height_range=ERASE_SIZE_RANGE,
                hole_width_range=ERASE_SIZE_RANGE,
                fill="random_uniform",
                p=self.erase,
            ),
        ]
        return [transform for transform in transforms if transform.p > 0]


class Augmenter:
    """Applies an `Augmentation` to batches of crops, with an explicit seed for each batch.

    albumentations keeps its own random state, which DataLoader workers would copy and therefore repeat.

    Args:
        augmentation: The augmentation settings.
    """

    def __init__(self, augmentation: Augmentation) -> None:
        self._transforms = augmentation.build_transforms()
        self._face_mask_probability = augmentation.face_mask

    def __call__(self, crops: np.ndarray, seed: list[int]) -> np.ndarray:
        """Augment a batch in place.

        Args:
            crops: uint8 array of shape (N, H, W, C).
            seed: The entropy for `numpy.random.default_rng`.

        Returns:
            `crops`.
        """
        # The transforms share these generators. With identically seeded copies, they would apply to the same images.
        numpy_generator = np.random.default_rng(seed)
        python_generator = random.Random(int(numpy_generator.integers(PYTHON_SEED_LIMIT)))
        if self._face_mask_probability > 0:  # precedes the affine transform, so that the mask moves with the face
            for index in np.flatnonzero(numpy_generator.random(len(crops)) < self._face_mask_probability):
                draw_face_mask(crops[index], numpy_generator)
        for transform in self._transforms:
            transform.set_random_state(numpy_generator, python_generator)
            for crop in crops:
                crop[:] = transform(image=crop)["image"]
        return crops
