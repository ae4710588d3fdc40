"""The MTCNN face detector (Zhang et al. 2016).

MTCNN is a cascade of three networks. P-Net proposes boxes at every scale of an image pyramid, R-Net filters and
adjusts them, and O-Net computes the final boxes and scores.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from fer_kernels.detection.boxes import apply_box_offsets, expand_to_square, nms, nms_by_min_area
from fer_kernels.detection.integral_image import IntegralImage
from fer_kernels.errors import UserError
from fer_kernels.media.pyramid import ImagePyramid

# Maps float32 RGB images of shape (N, H, W, 3) in [0, 255] to box offsets and face scores.
StageFn = Callable[[np.ndarray], Sequence[np.ndarray]]
# Maps boxes of shape (N, 4) to the input images of a stage.
CropFn = Callable[[np.ndarray], np.ndarray]
# The builtin `map`, or a multithreaded equivalent.
MapFn = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

PNET_WINDOW_SIZE = 12  # the receptive field of one P-Net output, in pixels
PNET_STRIDE = 2
RNET_INPUT_SIZE = 24
ONET_INPUT_SIZE = 48
PYRAMID_SCALE_FACTOR = 0.709

PROPOSAL_SCORE_THRESHOLD = 0.6
REFINE_SCORE_THRESHOLD = 0.7
FACE_SCORE_THRESHOLD = 0.85
DOWNSCALED_FACE_SCORE_THRESHOLD = 0.9  # detection on a downscaled image produces more false positives
SMALL_FACE_SCORE_THRESHOLD = 0.75  # true faces below SMALL_FACE_HEIGHT score lower
SMALL_FACE_HEIGHT = 24

PER_SCALE_IOU_THRESHOLD = 0.5
CROSS_SCALE_IOU_THRESHOLD = 0.7
DUPLICATE_OVERLAP_THRESHOLD = 0.7

# By default, `min_face` is the short side of the image divided by the divisor, and at least the lower bound.
DEFAULT_MIN_FACE_DIVISOR = 40
DEFAULT_MIN_FACE_LOWER_BOUND = 24
MIN_DOWNSCALED_FACE_SIZE = 18  # an image is downscaled only as far as `min_face` keeps this many pixels

# Converts 0-based boxes with an exclusive end to MTCNN's 1-based boxes with an inclusive end.
ONE_BASED_OFFSET = np.array([1, 1, 0, 0])

STRIP_PIXELS = 2**14  # P-Net runs on strips of about this size, so that its activations fit in the CPU cache
MIN_STRIP_HEIGHT = 4 * PNET_WINDOW_SIZE
BATCH_SIZE = 16  # for R-Net and O-Net

# The columns of an array of P-Net proposals.
_BOX_COLUMNS = slice(0, 4)
_SCORE_COLUMN = 4
_OFFSET_COLUMNS = slice(5, 9)


class MTCNNStages(NamedTuple):
    """The three networks of the cascade."""

    pnet: StageFn
    rnet: StageFn
    onet: StageFn


@dataclass(frozen=True)
class Detection:
    """A detected face.

    Attributes:
        box: (x1, y1, x2, y2) in pixels. It can extend beyond the image.
        score: O-Net's face probability.
    """

    box: tuple[float, float, float, float]
    score: float

    @property
    def area(self) -> float:
        """The area of the box, in pixels."""
        x1, y1, x2, y2 = self.box
        return (x2 - x1) * (y2 - y1)


def compute_default_min_face(image: ImagePyramid) -> float:
    """Return the minimum face size, in pixels, that is used when `min_face` is None."""
    return max(DEFAULT_MIN_FACE_LOWER_BOUND, min(image.width, image.height) / DEFAULT_MIN_FACE_DIVISOR)


def validate_min_face(min_face: float | None) -> None:
    """Raise `UserError` if `min_face` is smaller than the P-Net window, or is NaN."""
    if min_face is not None and not min_face >= PNET_WINDOW_SIZE:
        raise UserError(f"min_face must be at least {PNET_WINDOW_SIZE} pixels, got {min_face:g}", parameter="min_face")


def stack_boxes(detections: list[Detection]) -> np.ndarray:
    """Return the boxes of `detections` as an array of shape (N, 4)."""
    return np.array([detection.box for detection in detections]).reshape(-1, 4)


def suppress_duplicates(detections: list[Detection]) -> list[Detection]:
    """Return the highest-scoring detection of each face, in order of decreasing score."""
    scores = np.array([detection.score for detection in detections])
    keep_indices = nms_by_min_area(stack_boxes(detections), scores, DUPLICATE_OVERLAP_THRESHOLD)
    return [detections[index] for index in keep_indices]


class _Strip(NamedTuple):
    """A range of rows of the image at one scale. `load_rows(rows)` returns its pixels."""

    scale: float
    rows: slice
    load_rows: Callable[[slice], np.ndarray]


class _SearchImage:
    """The level of an `ImagePyramid` on which the cascade runs."""

    def __init__(self, image: ImagePyramid, level: int) -> None:
        self.image = image
        self._level = level
        self._is_downscaled = level > 0
        self._integral_image = IntegralImage(image.get_level(level))

    def split_into_strips(self, scale: float) -> list[_Strip]:
        """Split the image at `scale` into strips, which overlap so that each P-Net window lies in one of them."""
        width = int(self.image.width * scale + 1)
        height = int(self.image.height * scale + 1)
        step = max(STRIP_PIXELS // width, MIN_STRIP_HEIGHT) // PNET_STRIDE * PNET_STRIDE
        overlap = PNET_WINDOW_SIZE - PNET_STRIDE
        load_rows: Callable[[slice], np.ndarray]
        if self._is_downscaled:
            # Exact area averages are not available after downscaling, so use the faster bilinear resize.
            resized = cv2.resize(self.image.get_level(self.image.select_level(scale)), (width, height))
            load_rows = resized.__getitem__
        else:
            load_rows = functools.partial(self._integral_image.resize_area, width, height)
        return [_Strip(scale, slice(top, top + step + overlap), load_rows) for top in range(0, height - overlap, step)]

    def get_score_threshold(self, detection: Detection) -> float:
        if self._is_downscaled:
            return DOWNSCALED_FACE_SCORE_THRESHOLD
        _, y1, _, y2 = detection.box
        if y2 - y1 < SMALL_FACE_HEIGHT:
            return SMALL_FACE_SCORE_THRESHOLD
        return FACE_SCORE_THRESHOLD

    def crop_and_resize(self, boxes: np.ndarray, size: int) -> np.ndarray:
        rounding_offset = 0.5 if self._is_downscaled else 0  # round to the nearest pixel of a downscaled level
        return self._integral_image.crop_and_resize_area(boxes / 2**self._level + rounding_offset, size)


class MTCNNDetector:
    """A face detector. It is stateless and thread-safe.

    Args:
        stages: The three networks. `mtcnn_sessions.get_default_detector` returns a detector with pretrained ones.
    """

    def __init__(self, stages: MTCNNStages) -> None:
        self.stages = stages

    def detect(self, image: ImagePyramid, min_face: float | None = None, map_fn: MapFn = map) -> list[Detection]:
        """Detect all faces in an image.

        Args:
            image: The source image.
            min_face: The approximate minimum face size in pixels, or None for `compute_default_min_face(image)`.
            map_fn: Runs the networks on strips and batches. Pass `parallel_map` to use multiple threads.

        Returns:
            The detections, in order of decreasing box area.

        Raises:
            UserError: `min_face` is less than 12.
            DecodeError: The image is a JPEG whose pixels cannot be decoded.
        """
        validate_min_face(min_face)
        if min_face is None:
            min_face = compute_default_min_face(image)
        search_image = _SearchImage(image, image.select_level(MIN_DOWNSCALED_FACE_SIZE / min_face))
        boxes = self._run_pnet(search_image, min_face, map_fn)
        boxes = self._run_rnet(search_image, boxes, map_fn)
        # O-Net receives only the part of a box that is inside the image, so its offsets apply to the clipped box.
        # `MTCNN.detect` applies them to the unclipped square, which gives a close-up a box far larger than the face.
        boxes = expand_to_square(boxes).clip(0, [image.width, image.height] * 2)
        crop_fn = functools.partial(search_image.crop_and_resize, size=ONET_INPUT_SIZE)
        detections = [
            detection
            for detection in self._run_onet(crop_fn, boxes, map_fn)
            if detection.score > search_image.get_score_threshold(detection)
        ]
        return sorted(suppress_duplicates(detections), key=lambda detection: -detection.area)

    def refine_boxes(self, image: ImagePyramid, boxes: np.ndarray) -> list[Detection]:
        """Run only O-Net on candidate boxes, with no score threshold or NMS. This is much faster than `detect`.

        Args:
            image: The source image.
            boxes: Shape (N, 4) in (x1, y1, x2, y2) pixel coordinates.

        Returns:
            One detection for each box, in the same order.
        """

        def crop_boxes(batch: np.ndarray) -> np.ndarray:
            return np.array([image.crop_and_resize(box, ONET_INPUT_SIZE) for box in batch.tolist()], np.float32)

        return self._run_onet(crop_boxes, expand_to_square(boxes), map)

    def _run_pnet(self, search_image: _SearchImage, min_face: float, map_fn: MapFn) -> np.ndarray:
        """Return square candidate boxes from all scales, with shape (N, 4)."""
        short_side = min(search_image.image.width, search_image.image.height)
        strips = []
        scale = PNET_WINDOW_SIZE / min_face
        while short_side * scale >= PNET_WINDOW_SIZE:
            strips += search_image.split_into_strips(scale)
            scale *= PYRAMID_SCALE_FACTOR
        if not strips:
            return np.empty((0, 4))
        proposals_by_scale = defaultdict(list)
        for strip, strip_proposals in zip(strips, map_fn(self._run_pnet_on_strip, strips), strict=True):
            proposals_by_scale[strip.scale].append(strip_proposals)
        per_scale_proposals = [
            _suppress_proposals(np.vstack(arrays), PER_SCALE_IOU_THRESHOLD) for arrays in proposals_by_scale.values()
        ]
        proposals = _suppress_proposals(np.vstack(per_scale_proposals), CROSS_SCALE_IOU_THRESHOLD)
        boxes = apply_box_offsets(proposals[:, _BOX_COLUMNS], proposals[:, _OFFSET_COLUMNS])
        return expand_to_square(boxes) - ONE_BASED_OFFSET

    def _run_pnet_on_strip(self, strip: _Strip) -> np.ndarray:
        """Return proposals of shape (N, 9): the 1-based box, the score and the four offsets."""
        pixels = strip.load_rows(strip.rows).astype(np.float32, copy=False)
        offsets, scores = self.stages.pnet(pixels[None])
        rows, columns = np.nonzero(scores[0] >= PROPOSAL_SCORE_THRESHOLD)
        top_left = np.column_stack([columns * PNET_STRIDE, rows * PNET_STRIDE + strip.rows.start])
        windows = np.hstack([top_left + 1, top_left + PNET_WINDOW_SIZE]).astype(np.float32)
        boxes = np.floor(windows / np.float32(strip.scale))
        return np.column_stack([boxes, scores[0, rows, columns], offsets[0][:, rows, columns].T])

    def _run_rnet(self, search_image: _SearchImage, boxes: np.ndarray, map_fn: MapFn) -> np.ndarray:
        """Filter and adjust candidate boxes."""
        if len(boxes) == 0:
            return boxes
        crop_fn = functools.partial(search_image.crop_and_resize, size=RNET_INPUT_SIZE)
        offsets, scores = _run_in_batches(self.stages.rnet, crop_fn, boxes, map_fn)
        indices = np.flatnonzero(scores > REFINE_SCORE_THRESHOLD)
        indices = indices[nms(boxes[indices] + ONE_BASED_OFFSET, scores[indices], CROSS_SCALE_IOU_THRESHOLD)]
        return apply_box_offsets(boxes[indices], offsets[indices])

    def _run_onet(self, crop_fn: CropFn, boxes: np.ndarray, map_fn: MapFn) -> list[Detection]:
        if len(boxes) == 0:
            return []
        offsets, scores = _run_in_batches(self.stages.onet, crop_fn, boxes, map_fn)
        final_boxes = apply_box_offsets(boxes, offsets).tolist()
        return [Detection(tuple(box), score) for box, score in zip(final_boxes, scores.tolist(), strict=True)]


def _suppress_proposals(proposals: np.ndarray, iou_threshold: float) -> np.ndarray:
    return proposals[nms(proposals[:, _BOX_COLUMNS], proposals[:, _SCORE_COLUMN], iou_threshold)]


def _run_in_batches(stage: StageFn, crop_fn: CropFn, boxes: np.ndarray, map_fn: MapFn) -> list[np.ndarray]:
    """Return the offsets (N, 4) and scores (N,) of `stage` for the crops of `boxes`."""

    def run_batch(start: int) -> Sequence[np.ndarray]:
        return stage(crop_fn(boxes[start : start + BATCH_SIZE]))

    batch_outputs = map_fn(run_batch, range(0, len(boxes), BATCH_SIZE))
    return [np.concatenate(arrays) for arrays in zip(*batch_outputs, strict=True)]
