"""The sample type that dataset readers yield, and the standard labels and splits."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from fer_kernels.errors import UserError

Box = tuple[float, float, float, float]  # (x1, y1, x2, y2) in pixels
Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
EXPRESSIONS = ("angry", "disgust", "fear", "happy", "sad", "surprise", "neutral")
MAX_PIXEL_VALUE = 255

# The label of an evaluation sample whose class the model lacks. It counts as misclassified, and adds no loss.
IGNORE_INDEX = -100
# The class name that reports show for `IGNORE_INDEX`.
OTHER_CLASS_NAME = "(other class)"


@dataclass(frozen=True, slots=True)
class EncodedPixels:
    """A square grayscale image in FER2013's CSV encoding. It is parsed only if its crop is not cached.

    Attributes:
        text: Space-separated pixel values in row-major order.
        size: The width and height, in pixels.
        location: The file and line number, for error messages.
    """

    text: str
    size: int
    location: str

    def parse(self) -> np.ndarray:
        """Decode the image.

        Returns:
            uint8 array of shape (size, size).

        Raises:
            UserError: If `text` is not `size * size` integers from 0 to 255.
        """
        try:
            values = np.fromstring(self.text, dtype=np.int64, sep=" ")
        except ValueError:
            values = np.empty(0, np.int64)
        pixel_count = self.size**2
        if len(values) != pixel_count or values.min() < 0 or values.max() > MAX_PIXEL_VALUE:
            raise UserError(
                f"{self.location}: pixels must be {pixel_count} integers from 0 to {MAX_PIXEL_VALUE}; "
                "fix the line, or download the file again"
            )
        return values.astype(np.uint8).reshape(self.size, self.size)


@dataclass(frozen=True, slots=True)
class Sample:
    """A labeled image.

    Attributes:
        name: The identifier in reports. Seeded splits and folds assign samples with equal names to the same split.
        source: The image file, or its pixels.
        label: The class index, or `IGNORE_INDEX`.
        split: The split, or None if the dataset's protocol excludes the sample.
        box: The labeled face, as (x1, y1, x2, y2) in pixels.
        votes: A soft label with one probability per class, which replaces `label` as the training target.
    """

    name: str
    source: Path | np.ndarray | EncodedPixels
    label: int
    split: Split | None
    box: Box | None = None
    votes: tuple[float, ...] | None = None
