"""Non-maximum suppression by the smaller area."""

import tracemalloc

import numpy as np
import pytest

from fer_kernels.detection.boxes import nms_by_min_area

OVERLAP_THRESHOLD = 0.7


def make_crowd_boxes(face_count, seed=0):
    """Return five jittered boxes around each of `face_count` random positions, and scores with ties."""
    rng = np.random.default_rng(seed)
    centers = rng.uniform(0, 40 * face_count**0.5, (face_count, 2)).repeat(5, axis=0)
    boxes = np.hstack([centers - rng.uniform(5, 30, centers.shape), centers + rng.uniform(5, 30, centers.shape)])
    return boxes, rng.random(len(boxes)).round(2)


def compute_overlap(box1, box2):
    width = max(0, min(box1[2], box2[2]) - max(box1[0], box2[0]))
    height = max(0, min(box1[3], box2[3]) - max(box1[1], box2[1]))
    return width * height / min((x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in (box1, box2))


@pytest.mark.parametrize("face_count", [0, 1, 40])
def test_nms_by_min_area_matches_pairwise_reference(face_count):
    boxes, scores = make_crowd_boxes(face_count)
    expected = []
    for index in sorted(range(len(boxes)), key=lambda index: -scores[index]):
        if all(compute_overlap(boxes[index], boxes[kept_index]) <= OVERLAP_THRESHOLD for kept_index in expected):
            expected.append(index)
    assert nms_by_min_area(boxes, scores, OVERLAP_THRESHOLD) == expected


def test_nms_by_min_area_memory_is_linear_in_box_count():
    boxes, scores = make_crowd_boxes(400)
    tracemalloc.start()
    try:
        nms_by_min_area(boxes, scores, OVERLAP_THRESHOLD)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 500 * len(boxes)  # one byte per pair would be four times this limit
