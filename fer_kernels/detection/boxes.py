"""Operations on bounding boxes. `boxes` is always an array of shape (N, 4) in (x1, y1, x2, y2) order."""

import cv2
import numpy as np

_MIN_AREA = 1e-9  # prevents division by zero for empty boxes


def compute_box_sizes(boxes: np.ndarray) -> np.ndarray:
    """Return the width and height of each box, with shape (N, 2)."""
    return boxes[:, 2:] - boxes[:, :2]


def expand_to_square(boxes: np.ndarray) -> np.ndarray:
    """Return the smallest square that contains each box and has the same center, with shape (N, 4)."""
    centers = (boxes[:, :2] + boxes[:, 2:]) / 2
    half_sizes = compute_box_sizes(boxes).max(1, keepdims=True) / 2
    return np.hstack([centers - half_sizes, centers + half_sizes])


def apply_box_offsets(boxes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Apply bounding box regression offsets.

    Args:
        boxes: Shape (N, 4).
        offsets: Shape (N, 4). The displacement of each coordinate, as a fraction of the box's width or height.

    Returns:
        The adjusted boxes, with shape (N, 4).
    """
    return boxes + offsets * np.tile(compute_box_sizes(boxes), 2)


def box_iou(boxes1: np.ndarray, boxes2: np.ndarray) -> np.ndarray:
    """Compute the intersection over union (IoU) of every pair of boxes.

    Args:
        boxes1: Shape (N, 4).
        boxes2: Shape (M, 4).

    Returns:
        An array of shape (N, M).
    """
    intersections = _compute_intersections(boxes1, boxes2)
    unions = _compute_areas(boxes1)[:, None] + _compute_areas(boxes2) - intersections
    return intersections / np.maximum(unions, _MIN_AREA)


def nms(boxes: np.ndarray, scores: np.ndarray, iou_threshold: float) -> np.ndarray:
    """Apply non-maximum suppression (NMS).

    Args:
        boxes: Shape (N, 4).
        scores: Shape (N,).
        iou_threshold: A box is removed if its IoU with a retained box of a higher score exceeds this.

    Returns:
        The indices of the retained boxes, in order of decreasing score.
    """
    boxes_xywh = np.hstack([boxes[:, :2], compute_box_sizes(boxes)]).astype(np.float64)
    return np.asarray(cv2.dnn.NMSBoxes(boxes_xywh, scores, 0, iou_threshold), dtype=int)  # type: ignore[arg-type]


def nms_by_min_area(boxes: np.ndarray, scores: np.ndarray, overlap_threshold: float) -> list[int]:
    """Apply NMS with intersection over the smaller area instead of IoU, which also removes nested boxes.

    Args:
        boxes: Shape (N, 4).
        scores: Shape (N,).
        overlap_threshold: A box is removed if its overlap with a retained box of a higher score exceeds this.

    Returns:
        The indices of the retained boxes, in order of decreasing score.
    """
    areas = _compute_areas(boxes)
    is_suppressed = np.zeros(len(boxes), bool)
    keep_indices: list[int] = []
    for index in np.argsort(-scores, kind="stable").tolist():
        if is_suppressed[index]:
            continue
        keep_indices.append(index)
        # One row at a time: a crowd has several boxes per face, and a matrix of all pairs would take gigabytes.
        intersections = _compute_intersections(boxes[index, None], boxes)[0]
        is_suppressed |= intersections / np.maximum(np.minimum(areas[index], areas), _MIN_AREA) > overlap_threshold
    return keep_indices


def _compute_areas(boxes: np.ndarray) -> np.ndarray:
    return compute_box_sizes(boxes).prod(1)


def _compute_intersections(boxes1: np.ndarray, boxes2: np.ndarray) -> np.ndarray:
    """Return the intersection area of every pair, with shape (N, M)."""
    top_left = np.maximum(boxes1[:, None, :2], boxes2[:, :2])
    bottom_right = np.minimum(boxes1[:, None, 2:], boxes2[:, 2:])
    return (bottom_right - top_left).clip(0).prod(2)
