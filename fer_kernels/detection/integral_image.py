"""Resize image regions with a summed-area table, with the same result as torch's `area` interpolation.

Any other resampling changes which faces pass MTCNN's score thresholds. With this one, detection at full resolution
returns the same faces as facenet-pytorch's `MTCNN.detect`.
"""

import functools

import cv2
import numpy as np

CHANNEL_COUNT = 3
MAX_CACHED_AXES = 64  # enough for both axes at every scale of one frame size


def _compute_bin_edges(start: np.ndarray | int, end: np.ndarray | int, bin_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and end of each bin. Starts round down and ends round up, so adjacent bins can overlap."""
    scaled_edges = np.arange(bin_count + 1) * (end - start)
    return start + scaled_edges[..., :-1] // bin_count, start - scaled_edges[..., 1:] // -bin_count


@functools.lru_cache(MAX_CACHED_AXES)
def _compute_axis_bins(length: int, bin_count: int, channel_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the start index, end index and size of each bin, for each channel of an axis with interleaved channels."""
    starts, ends = _compute_bin_edges(0, length, bin_count)
    channels = np.arange(channel_count)
    start_indices = starts[:, None] * channel_count + channels
    end_indices = ends[:, None] * channel_count + channels
    return start_indices.ravel(), end_indices.ravel(), (ends - starts).astype(np.float32).repeat(channel_count)


class IntegralImage:
    """The summed-area table of an image.

    Args:
        image: A uint8 array of shape (H, W, 3).
    """

    def __init__(self, image: np.ndarray) -> None:
        self.height, self.width = image.shape[:2]
        # The sums can overflow int32. They wrap around, so their differences are still correct.
        self._sums: np.ndarray = cv2.integral(image, sdepth=cv2.CV_32S)

    def resize_area(self, width: int, height: int, rows: slice = slice(None)) -> np.ndarray:
        """Resize the entire image.

        Args:
            width: The output width.
            height: The output height.
            rows: The output rows to compute.

        Returns:
            A float32 array of shape (number of rows, width, 3).
        """
        top, bottom, bin_heights = (values[rows] for values in _compute_axis_bins(self.height, height, 1))
        left, right, bin_widths = _compute_axis_bins(self.width, width, CHANNEL_COUNT)
        sums = self._sums.reshape(self.height + 1, -1)
        row_sums = sums.take(bottom, axis=0)
        row_sums -= sums.take(top, axis=0)
        bin_sums = row_sums.take(right, axis=1, mode="clip")  # the indices are valid, and "clip" checks them fastest
        bin_sums -= row_sums.take(left, axis=1, mode="clip")
        means = bin_sums.astype(np.float32)
        means /= bin_widths
        means /= bin_heights[:, None]
        return means.reshape(-1, width, CHANNEL_COUNT)

    def crop_and_resize_area(self, boxes: np.ndarray, size: int) -> np.ndarray:
        """Crop and resize regions of the image.

        Args:
            boxes: Shape (N, 4) in (x1, y1, x2, y2) order. Each box is clipped to the image.
            size: The output width and height.

        Returns:
            A float32 array of shape (N, size, size, 3).
        """
        start = np.floor(boxes[:, :2]).astype(int).clip(0, [self.width - 1, self.height - 1])
        end = np.floor(boxes[:, 2:]).astype(int).clip(start + 1, [self.width, self.height])
        left, right = (edges[:, None, :] for edges in _compute_bin_edges(start[:, :1], end[:, :1], size))
        top, bottom = (edges[:, :, None] for edges in _compute_bin_edges(start[:, 1:], end[:, 1:], size))

        def get_sums(y: np.ndarray, x: np.ndarray) -> np.ndarray:
            return self._sums.reshape(-1, CHANNEL_COUNT).take(y * (self.width + 1) + x, axis=0)

        bin_sums = get_sums(bottom, right) - get_sums(bottom, left) - get_sums(top, right) + get_sums(top, left)
        bin_areas = ((bottom - top) * (right - left)).astype(np.float32)
        bin_areas_per_channel = cv2.merge([bin_areas.reshape(-1, size)] * CHANNEL_COUNT).reshape(bin_sums.shape)
        return bin_sums.astype(np.float32) / bin_areas_per_channel
