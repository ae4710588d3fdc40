"""Occlusion sensitivity maps, which show the regions of a face that a prediction depends on."""

import itertools

import cv2
import numpy as np

from fer_kernels.inference.model import OnnxClassifier

GRID_SIZE = 8  # patch positions per axis
PATCH_FRACTION = 0.3  # the patch size, as a fraction of the crop size
BLUR_SIGMA_FRACTION = 0.04  # the heatmap's Gaussian blur, as a fraction of the crop size
HEATMAP_COLOR = np.array([255, 40, 20])
MAX_OPACITY = 0.7
MIN_SATURATING_DROP = 0.05  # a smaller probability drop never reaches MAX_OPACITY


def compute_occlusion_map(model: OnnxClassifier, crop: np.ndarray) -> np.ndarray:
    """Measure how the prediction changes when patches of a face are replaced with its mean color.

    Args:
        model: The classifier.
        crop: The network input, a uint8 RGB array of shape (size, size, 3).

    Returns:
        An array of shape (size, size). Each value is the drop in the predicted class's probability, averaged over
        the patches that cover that pixel.
    """
    size = len(crop)
    patch_size = max(1, round(PATCH_FRACTION * size))
    patch_offsets = np.linspace(0, size - patch_size, GRID_SIZE).round().astype(int)
    masks = np.zeros((GRID_SIZE**2, size, size), bool)
    for mask, (top, left) in zip(masks, itertools.product(patch_offsets, repeat=2), strict=True):
        mask[top : top + patch_size, left : left + patch_size] = True
    mean_color = crop.mean((0, 1)).astype(np.uint8)
    occluded_crops = np.where(masks[..., None], mean_color, crop)
    probabilities = model.predict_probabilities([crop, *occluded_crops])
    predicted_class = probabilities[0].argmax()
    probability_drops = probabilities[0, predicted_class] - probabilities[1:, predicted_class]
    return (masks * probability_drops[:, None, None]).sum(0) / np.maximum(masks.sum(0), 1)


def render_heatmap(crop: np.ndarray, occlusion_map: np.ndarray) -> np.ndarray:
    """Overlay an occlusion map in red on a grayscale version of the crop.

    Args:
        crop: A uint8 RGB array of shape (size, size, 3).
        occlusion_map: The result of `compute_occlusion_map`, of shape (size, size).

    Returns:
        A uint8 RGB array of shape (size, size, 3).
    """
    blurred_map = cv2.GaussianBlur(occlusion_map.clip(0), (0, 0), len(crop) * BLUR_SIGMA_FRACTION)
    opacity = MAX_OPACITY * (blurred_map / max(blurred_map.max(), MIN_SATURATING_DROP))[..., None]
    grayscale = crop.mean(2, keepdims=True)
    return (grayscale * (1 - opacity) + opacity * HEATMAP_COLOR).astype(np.uint8)
