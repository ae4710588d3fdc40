"""The face crop: resolution, the `detail` limit and framing."""

import itertools

import numpy as np
import pytest
from PIL import Image
from synthetic_images import ASTRONAUT, compute_mean_absolute_error

from fer_kernels.datamodules import FER2013DataModule
from fer_kernels.detection.crop import CropConfig
from fer_kernels.detection.mtcnn_sessions import get_default_detector
from fer_kernels.media.pyramid import ImagePyramid

FER2013_SIZE = 48


def compute_high_frequency_magnitude(crop):
    spectrum = np.fft.rfft(crop[..., 1] * np.hanning(len(crop)))
    return np.abs(spectrum)[:, 35:].mean()


def make_noise_image(seed):
    return ImagePyramid(np.random.default_rng(seed).integers(60, 200, (FER2013_SIZE, FER2013_SIZE), np.uint8))


def test_crop_face_uses_full_resolution_after_downscaled_jpeg_decode():
    ASTRONAUT.save("image.jpg")
    box = 190, 80, 260, 170
    image = ImagePyramid("image.jpg")
    image.get_level(3)
    expected = CropConfig().crop_face(ImagePyramid(Image.open("image.jpg")), box)
    assert np.array_equal(CropConfig().crop_face(image, box), expected)


def test_crop_face_with_detail_resembles_upscaled_training_image():
    image = ImagePyramid(ASTRONAUT)
    box = 160, 60, 290, 190
    sharp = CropConfig().crop_face(image, box)
    limited = CropConfig(detail=FER2013_SIZE).crop_face(image, box)
    downscaled = Image.fromarray(sharp).resize((FER2013_SIZE, FER2013_SIZE), Image.Resampling.LANCZOS)
    upscaled = CropConfig().crop_face(ImagePyramid(downscaled))

    magnitude_limit = 1.3 * compute_high_frequency_magnitude(upscaled)
    assert compute_high_frequency_magnitude(limited) < magnitude_limit < compute_high_frequency_magnitude(sharp) / 3
    assert compute_mean_absolute_error(limited, upscaled) < compute_mean_absolute_error(sharp, upscaled) / 2


@pytest.mark.parametrize("seed", range(3))
def test_crop_face_with_detail_does_not_change_training_size_image(seed):
    image = make_noise_image(seed)
    assert np.array_equal(CropConfig(detail=FER2013_SIZE).crop_face(image), CropConfig().crop_face(image))


@pytest.mark.parametrize("seed", range(3))
def test_crop_face_with_detail_preserves_upscaled_image(seed):
    upscaled = CropConfig().crop_face(make_noise_image(seed))
    actual = CropConfig(detail=FER2013_SIZE).crop_face(ImagePyramid(upscaled))
    assert compute_mean_absolute_error(actual, upscaled) < 0.5


def test_compute_crop_box_reproduces_fer2013_framing(get_real_data_path):
    padding = 16
    crop_boxes = []
    for sample in itertools.islice(FER2013DataModule(get_real_data_path("fer2013")).read(), 400):
        padded = np.pad(sample.source.parse(), padding, "edge")
        if detections := get_default_detector().detect(ImagePyramid(padded)):
            crop_boxes.append(CropConfig().compute_crop_box(detections[0].box))
    expected_box = padding + np.array([0, 0, FER2013_SIZE, FER2013_SIZE])
    np.testing.assert_allclose(np.median(crop_boxes, 0), expected_box, atol=1)
