"""Draw a synthetic face mask over the nose and mouth of a face crop."""

import cv2
import numpy as np

# Ranges of uniform distributions. Lengths and coordinates are fractions of the crop's side length.
CENTER_X_RANGE = 0.44, 0.56
TOP_Y_RANGE = 0.44, 0.62
CHIN_Y_RANGE = 0.92, 1.1
HALF_WIDTH_RANGE = 0.28, 0.52
# How far the upper edge descends from the nose to the cheeks.
CHEEK_DROP_RANGE = 0.0, 0.14
# The width at the jaw, relative to the width at the cheeks: 1 gives a rectangle.
JAW_WIDTH_RANGE = 0.5, 1.0
VERTEX_JITTER = 0.015
EDGE_BLUR_SIGMA = 0.008
# Ranges in 8-bit intensity. The base range exceeds 0 to 255, so that pure black and pure white are frequent.
INTENSITY_RANGE = -30, 285
TINT_RANGE = -40, 40
SHADING_RANGE = -40, 40
PLEAT_AMPLITUDE_RANGE = 0, 15

PLEAT_COUNT_RANGE = 5, 14  # over the crop's height
TEXTURE_PROBABILITY = 0.5


def draw_face_mask(crop: np.ndarray, generator: np.random.Generator) -> None:
    """Cover the nose and mouth with a mask of random shape, color and texture.

    Args:
        crop: An upright face of shape (size, size, channels) and type uint8, modified in place.
        generator: The source of randomness.
    """
    size = len(crop)
    coverage = np.zeros((size, size), np.float32)
    cv2.fillPoly(coverage, [np.round(_sample_outline(generator) * size).astype(np.int32)], 1.0)
    alpha = cv2.GaussianBlur(coverage, (0, 0), EDGE_BLUR_SIGMA * size)[:, :, None]
    fabric = _sample_fabric(size, crop.shape[2], generator)
    crop[:] = np.round(alpha * fabric + (1 - alpha) * crop)


def _sample_outline(generator: np.random.Generator) -> np.ndarray:
    """Return the polygon's (x, y) vertices as fractions of the side length, clockwise from the nose."""
    center_x = generator.uniform(*CENTER_X_RANGE)
    top_y = generator.uniform(*TOP_Y_RANGE)
    chin_y = generator.uniform(*CHIN_Y_RANGE)
    half_width = generator.uniform(*HALF_WIDTH_RANGE)
    cheek_y = top_y + generator.uniform(*CHEEK_DROP_RANGE)
    jaw_half_width = half_width * generator.uniform(*JAW_WIDTH_RANGE)
    right_side = [(half_width, cheek_y), (half_width, (cheek_y + chin_y) / 2), (jaw_half_width, chin_y)]
    left_side = [(-x, y) for x, y in reversed(right_side)]
    vertices = np.array([(0, top_y), *right_side, *left_side]) + np.array([center_x, 0])
    return vertices + generator.normal(0, VERTEX_JITTER, vertices.shape)


def _sample_fabric(size: int, channel_count: int, generator: np.random.Generator) -> np.ndarray:
    """Return the mask's pixels, of shape (size, size, channel_count), from 0 to 255."""
    fabric = np.full((size, size, channel_count), generator.uniform(*INTENSITY_RANGE))
    if channel_count > 1:
        fabric += generator.uniform(*TINT_RANGE, channel_count)
    if generator.random() < TEXTURE_PROBABILITY:
        y, x = np.mgrid[:size, :size][..., None] / size - 0.5
        fabric += generator.uniform(*SHADING_RANGE) * x + generator.uniform(*SHADING_RANGE) * y
        pleat_amplitude = generator.uniform(*PLEAT_AMPLITUDE_RANGE)
        pleat_count = generator.uniform(*PLEAT_COUNT_RANGE)
        fabric += pleat_amplitude * np.sin(2 * np.pi * pleat_count * y)
    return fabric.clip(0, 255)
