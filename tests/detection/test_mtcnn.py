"""The MTCNN detector, with facenet-pytorch as the reference implementation."""

import functools
from unittest import mock

import numpy as np
import pytest
import torch
from facenet_pytorch import MTCNN
from PIL import Image
from synthetic_images import ASTRONAUT, ASTRONAUT_BOX, HEADS, HOPPER, compose_scene, compute_iou

from fer_kernels.detection.boxes import box_iou
from fer_kernels.detection.mtcnn import FACE_SCORE_THRESHOLD, ONE_BASED_OFFSET, compute_default_min_face, stack_boxes
from fer_kernels.detection.mtcnn_sessions import get_default_detector
from fer_kernels.media.pyramid import ImagePyramid

# A 6x3 grid of faces of increasing size.
CROWD = compose_scene(
    (640, 400), [(index % 2, index % 6 * 105 - 10, index // 6 * 130, 50 + 3 * index) for index in range(18)]
)


@functools.cache
def load_reference_mtcnn(**options):
    # The weight files are in a legacy format that requires weights_only=False.
    with mock.patch("torch.load", functools.partial(torch.load, weights_only=False)):
        return MTCNN(**options)


def detect_with_reference(image):
    min_face = compute_default_min_face(ImagePyramid(image))
    boxes, scores = load_reference_mtcnn(keep_all=True, min_face_size=min_face).detect(image)
    if boxes is None:
        return np.empty((0, 4)), np.empty(0)
    return boxes.astype(float), scores.astype(float)


def detect_faces(source):
    return get_default_detector().detect(ImagePyramid(source))


@pytest.mark.parametrize(
    ("stage_name", "batch_size", "height", "width"), [("pnet", 1, 37, 46), ("rnet", 5, 24, 24), ("onet", 5, 48, 48)]
)
def test_stage_matches_reference_network(stage_name, batch_size, height, width):
    images = np.random.default_rng(0).uniform(0, 255, (batch_size, height, width, 3)).astype(np.float32)
    images[0] = HEADS[0].resize((width, height))
    normalized_images = (torch.from_numpy(images).permute(0, 3, 1, 2) - 127.5) / 128
    with torch.no_grad():
        expected_offsets, *_, expected_probabilities = getattr(load_reference_mtcnn(), stage_name)(normalized_images)

    offsets, scores = getattr(get_default_detector().stages, stage_name)(images)
    np.testing.assert_allclose(offsets, expected_offsets, atol=1e-5)
    np.testing.assert_allclose(scores, expected_probabilities[:, 1], atol=1e-5)


@pytest.mark.parametrize("image", [ASTRONAUT, HOPPER, CROWD], ids=["astronaut", "hopper", "crowd"])
def test_detect_matches_reference_boxes(image):
    expected_boxes, expected_scores = detect_with_reference(image)
    detections = detect_faces(image)
    assert len(detections) == (expected_scores > FACE_SCORE_THRESHOLD).sum() > 0
    assert box_iou(stack_boxes(detections) + ONE_BASED_OFFSET, expected_boxes).max(1).min() > 0.97


def test_detect_matches_reference_on_real_photos(get_real_data_path):
    expected_count = missed_count = extra_count = 0
    for path in sorted(get_real_data_path("photos").glob("*.*g")):
        expected_boxes, _ = detect_with_reference(Image.open(path).convert("RGB"))
        is_match = box_iou(expected_boxes, stack_boxes(detect_faces(path))) > 0.5
        expected_count += len(expected_boxes)
        missed_count += (~is_match.any(1)).sum()
        extra_count += (~is_match.any(0)).sum()
    assert expected_count > 10
    assert max(missed_count, extra_count) <= expected_count / 20


@pytest.mark.parametrize("inset", [0, 4, 8])
def test_detect_returns_tight_box_for_close_up(inset):
    left, top = 175 + inset, 70 + inset
    (detection,) = detect_faces(ASTRONAUT.crop((left, top, 275 - inset, 170 - inset)))
    assert compute_iou(np.add(detection.box, [left, top] * 2), ASTRONAUT_BOX) > 0.7


def test_detect_finds_small_and_large_faces_in_12_megapixel_image():
    large_head = 0, 100, 600, 1600
    small_heads = [(index % 2, 1900 + index % 5 * 400, 150 + index // 5 * 450, 200) for index in range(30)]
    heads = [large_head, *small_heads]
    compose_scene((4000, 3000), heads).save("group.jpg", quality=90)
    detections = detect_faces("group.jpg")
    assert len(detections) == len(heads)
    for _, left, top, side_length in heads:
        expected_box = np.array([left, top] * 2) + side_length * np.array([0.25, 0.25, 0.75, 0.75])
        assert max(compute_iou(detection.box, expected_box) for detection in detections) > 0.5


@pytest.mark.parametrize("shape", [(1, 1), (11, 11), (24, 24), (2, 5000), (5000, 23), (30, 3000)])
def test_detect_returns_no_faces_for_tiny_or_narrow_image(shape):
    assert detect_faces(np.full(shape, 99, np.uint8)) == []
