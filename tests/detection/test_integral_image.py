"""Compare `IntegralImage` with torch's `area` interpolation."""

import numpy as np
import pytest
import torch

from fer_kernels.detection.integral_image import IntegralImage


def make_random_image(rng):
    height, width = rng.integers(20, 90, 2)
    return rng.integers(0, 256, (height, width, 3), np.uint8)


def resize_with_torch(image, height, width):
    batch = torch.tensor(image, dtype=torch.float32).permute(2, 0, 1)[None]
    return torch.nn.functional.interpolate(batch, (height, width), mode="area")[0].permute(1, 2, 0)


@pytest.mark.parametrize("seed", range(10))
def test_resize_area_matches_torch(seed):
    rng = np.random.default_rng(seed)
    image = make_random_image(rng)
    width, height = rng.integers(5, 50, 2)
    actual = IntegralImage(image).resize_area(width, height)
    np.testing.assert_allclose(actual, resize_with_torch(image, height, width), atol=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_crop_and_resize_area_matches_torch(seed):
    rng = np.random.default_rng(seed)
    image = make_random_image(rng)
    x1, y1 = rng.integers(-5, 9, 2)
    x2, y2 = rng.integers(10, 99, 2)
    (actual,) = IntegralImage(image).crop_and_resize_area(np.array([[x1, y1, x2, y2]], float), 24)
    expected = resize_with_torch(image[max(y1, 0) : y2, max(x1, 0) : x2], 24, 24)
    np.testing.assert_allclose(actual, expected, atol=1e-3)
