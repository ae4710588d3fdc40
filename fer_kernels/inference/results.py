"""The result types of prediction."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Face:
    """A face and its predicted expression.

    Attributes:
        box: (x1, y1, x2, y2) in pixels, after the EXIF orientation is applied, and clipped to the image.
        score: The detector's score, or None if the entire image was treated as the face.
        expression: The class with the highest probability.
        confidence: The probability of `expression`.
        uncertain: Whether `confidence` is below the model's threshold.
        probabilities: The probability of each class by name, in the model's class order.
        track: The track ID in a video or stream, or None in an image.
    """

    box: Box
    score: float | None
    expression: str
    confidence: float
    uncertain: bool
    probabilities: dict[str, float]
    track: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as a JSON-serializable dictionary."""
        return {**asdict(self), "box": list(self.box)}


@dataclass(frozen=True)
class Frame:
    """A video frame and its faces.

    Attributes:
        index: The zero-based frame index.
        time_s: The playback time, in seconds.
        faces: The faces, ordered by track ID.
        image: A uint8 RGB array of shape (H, W, 3), with rotation, mirroring and the pixel aspect ratio applied.
    """

    index: int
    time_s: float
    faces: list[Face]
    image: np.ndarray = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields except `image` as a JSON-serializable dictionary."""
        return {"index": self.index, "time_s": self.time_s, "faces": [face.to_dict() for face in self.faces]}
