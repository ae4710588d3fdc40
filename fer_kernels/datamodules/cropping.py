"""Crop the face of a dataset sample."""

from enum import IntEnum

import numpy as np

from fer_kernels.datamodules.samples import Box, EncodedPixels, Sample
from fer_kernels.detection.boxes import box_iou
from fer_kernels.detection.crop import CropConfig
from fer_kernels.detection.mtcnn import REFINE_SCORE_THRESHOLD, MTCNNDetector
from fer_kernels.media.image import DecodeError, PillowLimitError
from fer_kernels.media.pyramid import ImagePyramid

# The minimum IoU between a refined box and the initial box for both to count as the same face.
MATCH_IOU_THRESHOLD = 0.3


class CropStatus(IntEnum):
    """The result of cropping a sample. The integer values are stored in the crop cache."""

    OK = 1
    FALLBACK = 2  # MTCNN found no face, so the labeled box or the entire image was used
    UNREADABLE = 3


def crop_sample(
    sample: Sample, crop_config: CropConfig, detector: MTCNNDetector | None
) -> tuple[CropStatus, np.ndarray | None]:
    """Decode a sample's image and crop its face.

    Args:
        sample: The sample.
        crop_config: The crop settings.
        detector: Refines the labeled box, or finds the largest face if the sample has no box. If None, the labeled
            box or the entire image is used.

    Returns:
        The status, and a uint8 RGB crop of shape (size, size, 3). The crop is None if the status is `UNREADABLE`.

    Raises:
        UserError: If the sample's source is malformed `EncodedPixels`, or an image above Pillow's size limit.
    """
    try:
        source = sample.source.parse() if isinstance(sample.source, EncodedPixels) else sample.source
        image = ImagePyramid(source)
        labeled_box = None
        if sample.box is not None and crop_config.mode != "none":
            labeled_box = _clip_box(sample.box, image)
        if detector is None:
            return CropStatus.OK, crop_config.crop_face(image, labeled_box)
        detected_box = _locate_face(image, labeled_box, detector)
        if detected_box is None:
            return CropStatus.FALLBACK, crop_config.crop_face(image, labeled_box)
        return CropStatus.OK, crop_config.crop_face(image, detected_box)
    except PillowLimitError as error:
        # A cached `UNREADABLE` status would also exclude the sample in a process with a higher limit.
        raise PillowLimitError(f"{sample.name}: {error}") from error
    except DecodeError:
        return CropStatus.UNREADABLE, None


def _clip_box(box: Box, image: ImagePyramid) -> Box:
    x1, y1, x2, y2 = np.clip(box, 0, [image.width, image.height, image.width, image.height]).tolist()
    if x2 <= x1 or y2 <= y1:
        raise DecodeError(f"labeled box {box} has no area inside the {image.width}x{image.height} image")
    return x1, y1, x2, y2


def _locate_face(image: ImagePyramid, labeled_box: Box | None, detector: MTCNNDetector) -> tuple[float, ...] | None:
    if labeled_box is not None:
        return _refine_box(image, labeled_box, detector)
    if detections := detector.detect(image):
        return detections[0].box
    # Full detection can miss a face that fills the image.
    return _refine_box(image, image.bounds, detector)


def _refine_box(image: ImagePyramid, box: tuple[float, ...], detector: MTCNNDetector) -> tuple[float, ...] | None:
    """Return the refined box, or None if it has a low score or no longer matches `box`."""
    # Two passes are needed, because the framing of the initial box can differ widely from MTCNN's.
    (detection,) = detector.refine_boxes(image, np.array([box]))
    (detection,) = detector.refine_boxes(image, np.array([detection.box]))
    iou = box_iou(np.array([detection.box]), np.array([box]))[0, 0]
    if iou >= MATCH_IOU_THRESHOLD and detection.score > REFINE_SCORE_THRESHOLD:
        return detection.box
    return None
