"""Scale 16-bit, 32-bit and floating-point pixel values to 8 bits. A file does not declare the range that it uses."""

import math

import numpy as np

_BIT_DEPTHS = 8, 10, 12, 14, 16
_NOMINAL_WHITE_LEVELS = 1, 255  # the conventional upper bounds of floating-point values
_MIN_NOMINAL_SPAN = 1 / 2  # the fraction of a nominal range that the values must span
_MIN_NOMINAL_BRIGHTNESS = 1 / 16  # the fraction of a nominal range that the bulk of the values must reach
_OUTLIER_FRACTION = 1e-4  # less than the area of a face of the default minimum size
_BULK_QUANTILES = 0.05, 0.95
_MAX_SAMPLE_PIXELS = 2**18  # statistics are computed on a grid of about this many pixels
_STRIP_HEIGHT = 64  # rows that are converted at a time


def scale_to_uint8(values: np.ndarray) -> np.ndarray:
    """Estimate the range of the pixel values, and map it linearly to [0, 255].

    Args:
        values: Shape (H, W), (H, W, 3) or (H, W, 4), of any integer or floating-point dtype.

    Returns:
        A uint8 array of the same shape. Outliers and infinities are clipped, and NaN becomes 0.
    """
    if values.ndim == 3 and values.shape[2] == 4:  # alpha can have another range than the colors
        alpha = values[:, :, 3]
        if values.dtype.kind == "f":
            alpha = _scale_range(alpha, 0, float(alpha.max(initial=1, where=np.isfinite(alpha))))
        else:
            alpha = _shift_to_uint8(alpha, int(alpha.max()))
        return np.dstack([scale_to_uint8(values[:, :, :3]), alpha])
    stride = math.ceil(math.sqrt(values.shape[0] * values.shape[1] / _MAX_SAMPLE_PIXELS))
    samples = values[::stride, ::stride]
    if values.dtype.kind != "f" and samples.min() >= 0 and samples.max() <= np.iinfo(np.uint16).max:
        return _shift_to_uint8(values, int(np.quantile(samples, 1 - _OUTLIER_FRACTION, method="lower")))
    return _scale_range(values, *_estimate_range(samples))


def _shift_to_uint8(values: np.ndarray, max_value: int) -> np.ndarray:
    """Keep the 8 most significant bits of the lowest bit depth that can represent `max_value`."""
    bit_depth = next((depth for depth in _BIT_DEPTHS if max_value < 2**depth), max_value.bit_length())
    shifted = values >> (bit_depth - 8)
    return shifted.clip(0, 255, out=shifted).astype(np.uint8)


def _estimate_range(samples: np.ndarray) -> tuple[float, float]:
    """Return the black and white levels: a nominal range if `samples` fit one, or else their range without outliers."""
    samples = samples[np.isfinite(samples)].astype(np.float64)
    if samples.size == 0:
        return 0, 1
    # A uniform background, a saturated highlight or a no-data value can cover any fraction of the image.
    interior_samples = samples[(samples > samples.min()) & (samples < samples.max())]
    if interior_samples.size > 0:
        samples = interior_samples
    quantiles = [_OUTLIER_FRACTION, *_BULK_QUANTILES, 1 - _OUTLIER_FRACTION]
    low, bulk_low, bulk_high, high = np.quantile(samples, quantiles, method="nearest").tolist()
    for white_level in _NOMINAL_WHITE_LEVELS:
        fits_range = low >= 0 and high <= white_level and high - low >= _MIN_NOMINAL_SPAN * white_level
        if fits_range and bulk_high >= _MIN_NOMINAL_BRIGHTNESS * white_level:
            return 0, white_level
    bulk_span = bulk_high - bulk_low
    inliers = samples[(samples >= bulk_low - bulk_span) & (samples <= bulk_high + bulk_span)]
    return float(inliers.min()), float(inliers.max())


def _scale_range(values: np.ndarray, black_level: float, white_level: float) -> np.ndarray:
    span = white_level - black_level or 1
    pixels = np.empty(values.shape, np.uint8)
    for top in range(0, len(values), _STRIP_HEIGHT):
        rows = slice(top, top + _STRIP_HEIGHT)
        strip = (values[rows].astype(np.float64).clip(black_level, white_level) - black_level) / span
        pixels[rows] = np.nan_to_num(strip * 255, copy=False).round()
    return pixels
