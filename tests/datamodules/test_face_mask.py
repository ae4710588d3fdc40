import numpy as np
import pytest

from fer_kernels.datamodules import Augmentation
from fer_kernels.datamodules.augmentation import Augmenter

SAMPLE_COUNT = 200
# Positions in a 100 px crop with FER2013's framing.
EYE_ROWS = slice(0, 38)
MOUTH = 76, 50


def apply_masks(probability, background, channel_count=1):
    augmentation = Augmentation(rotate=0, shear=0, zoom=0, flip=False, face_mask=probability)
    return Augmenter(augmentation)(np.full((SAMPLE_COUNT, 100, 100, channel_count), background, np.uint8), [0])


def compute_coverage(probability, channel_count=1):
    """Return each mask's opacity from 0 to 1, by drawing the same masks on black and on white."""
    on_black, on_white = (apply_masks(probability, value, channel_count).astype(int) for value in (0, 255))
    return 1 - (on_white - on_black).mean(axis=3) / 255


@pytest.fixture(scope="module", params=[1, 3], ids="channels={}".format)
def coverage(request):
    return compute_coverage(1, request.param)


def test_face_mask_covers_mouth(coverage):
    assert (coverage[:, *MOUTH] == 1).all()


def test_face_mask_leaves_eyes_visible(coverage):
    assert (coverage[:, EYE_ROWS] == 0).all()


def test_face_mask_varies_in_area(coverage):
    areas = coverage.mean(axis=(1, 2))
    assert areas.max() > 2 * areas.min()


def test_face_mask_includes_black_white_and_gray():
    intensities = apply_masks(1, background=0)[:, *MOUTH]
    assert (np.histogram(intensities, bins=[0, 1, 85, 170, 255, 256])[0] > 0).all()


def test_face_mask_is_tinted_on_color_images():
    colors = apply_masks(1, background=0, channel_count=3)[:, *MOUTH]
    assert (np.ptp(colors, axis=1) > 10).mean() > 0.5


@pytest.mark.parametrize("probability", [0, 0.25])
def test_face_mask_is_applied_with_probability(probability):
    assert compute_coverage(probability)[:, *MOUTH].mean() == pytest.approx(probability, rel=0.3)
