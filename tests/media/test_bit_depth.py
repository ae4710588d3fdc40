"""Files with more than 8 bits per channel, compared with the 8-bit image from which they were made."""

import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image
from synthetic_images import HOPPER, compute_mean_absolute_error

from fer_kernels.media.image import DecodeError
from fer_kernels.media.pyramid import ImagePyramid

COLOR = np.asarray(HOPPER.resize((128, 152)))
GRAYSCALE = cv2.cvtColor(COLOR, cv2.COLOR_RGB2GRAY)
IMAGES = pytest.mark.parametrize("pixels", [GRAYSCALE, COLOR], ids=["grayscale", "color"])
ROTATE_CLOCKWISE_TAG = ExifTags.Base.Orientation, "H", 1, 6


def decode_like(source, pixels):
    """Decode `source` to the shape of `pixels`, which can be grayscale."""
    rgb = ImagePyramid(source).get_level(0)
    return rgb[:, :, 0] if pixels.ndim == 2 else rgb


def write_tiff(values, **options):
    tifffile.imwrite("image.tif", values, photometric="minisblack" if values.ndim == 2 else "rgb", **options)
    return "image.tif"


@IMAGES
@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("extension", ["png", "tif", "jp2", "pnm"])
def test_pyramid_scales_16_bit_file_by_used_bit_depth(pixels, bit_depth, extension):
    values = pixels.astype(np.uint16) << (bit_depth - 8)
    options = [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000] if extension == "jp2" else []
    cv2.imwrite(f"image.{extension}", values if values.ndim == 2 else values[:, :, ::-1], options)
    assert compute_mean_absolute_error(decode_like(f"image.{extension}", pixels), pixels) < 0.5
    assert np.array_equal(decode_like(values, pixels), pixels)


def test_pyramid_keeps_highlights_of_16_bit_color_jpeg_2000():
    assert COLOR.max() == 255
    cv2.imwrite("image.jp2", COLOR[:, :, ::-1].astype(np.uint16) * 257, [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000])
    assert np.abs(decode_like("image.jp2", COLOR).astype(int) - COLOR).max() <= 1


@IMAGES
def test_pyramid_ignores_hot_pixel_in_12_bit_values(pixels):
    values = pixels.astype(np.uint16) << 4
    values[0, 0] = 65535
    assert np.array_equal(decode_like(write_tiff(values), pixels)[1:], pixels[1:])


@pytest.mark.parametrize("opaque_alpha", [4095, 65535])
def test_pyramid_scales_alpha_independently_of_12_bit_color(opaque_alpha):
    alpha = np.full(GRAYSCALE.shape, opaque_alpha, np.uint16)
    alpha[0] = 0
    cv2.imwrite("image.png", np.dstack([COLOR[:, :, ::-1].astype(np.uint16) << 4, alpha]))
    expected = COLOR.copy()
    expected[0] = 255
    assert np.array_equal(decode_like("image.png", COLOR), expected)


def test_pyramid_applies_exif_orientation_to_12_bit_color_png():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    metadata = np.frombuffer(exif.tobytes().removeprefix(b"Exif\0\0"), np.uint8)
    cv2.imwriteWithMetadata(
        "image.png", COLOR[:, :, ::-1].astype(np.uint16) << 4, [cv2.IMAGE_METADATA_EXIF], [metadata]
    )
    assert np.array_equal(decode_like("image.png", COLOR), np.rot90(COLOR, -1))


@pytest.mark.parametrize("values", [COLOR.astype(np.uint16) << 4, COLOR.astype(np.float32)], ids=["12-bit", "float"])
@pytest.mark.parametrize(
    "options",
    [{"planarconfig": "separate"}, {"tile": (32, 32)}, {"byteorder": ">", "bigtiff": True}, {"compression": "zlib"}],
    ids=["planar", "tiled", "bigtiff", "compressed"],
)
def test_pyramid_decodes_rotated_color_tiff_layouts(values, options):
    stored_values = values.transpose(2, 0, 1) if "planarconfig" in options else values
    path = write_tiff(stored_values, extratags=[ROTATE_CLOCKWISE_TAG], **options)
    assert np.array_equal(decode_like(path, COLOR), np.rot90(COLOR, -1))


@IMAGES
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("black_level", "white_level"),
    [(0, 1), (0, 255), (0, 1e-6), (0, 20), (0, 65535), (-1, 1), (250, 251), (-3e38, 3e38)],
)
def test_pyramid_scales_float_tiff_of_any_range(pixels, dtype, black_level, white_level):
    values = (black_level + pixels / 255 * (white_level - black_level)).astype(dtype)
    assert compute_mean_absolute_error(decode_like(write_tiff(values), pixels), pixels) < 3


@pytest.mark.parametrize(
    ("dtype", "offset", "step"), [(np.int16, -2000, 16), (np.int32, 0, 2**23), (np.uint32, 0, 999)]
)
def test_pyramid_scales_signed_and_32_bit_tiff(dtype, offset, step):
    values = (GRAYSCALE.astype(int) * step + offset).astype(dtype)
    assert compute_mean_absolute_error(decode_like(write_tiff(values), GRAYSCALE), GRAYSCALE) < 3


@IMAGES
@pytest.mark.parametrize("white_level", [1, 255, 5000])
@pytest.mark.parametrize(
    ("outlier", "row_count"),
    [(np.nan, 40), (np.inf, 40), (-np.inf, 1), (3, 1), (-9999, 40), (np.linspace(50, 100, 128), 4)],
    ids=["nan", "infinity", "negative-infinity", "highlight", "no-data", "gradient"],
)
def test_pyramid_ignores_outliers_in_float_tiff(pixels, white_level, outlier, row_count):
    values = (pixels / 255 * white_level).astype(np.float32)
    values[:row_count].T[...] = np.reshape(outlier, (-1, 1)) * white_level
    actual = decode_like(write_tiff(values), pixels)
    assert compute_mean_absolute_error(actual[row_count:], pixels[row_count:]) < 5


@pytest.mark.parametrize("white_level", [1, 255, 5000])
def test_pyramid_keeps_small_subject_on_black_background(white_level):
    values = np.pad(GRAYSCALE / 255 * white_level, ((0, 700), (0, 700))).astype(np.float32)
    assert compute_mean_absolute_error(decode_like(write_tiff(values), GRAYSCALE)[:152, :128], GRAYSCALE) < 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.nan, np.inf, 0, 7e20])
def test_pyramid_decodes_constant_float_tiff(value):
    assert np.ptp(ImagePyramid(write_tiff(np.full((20, 20), value, np.float32))).get_level(0)) == 0


def test_pyramid_names_unsupported_tiff_pixel_format():
    with pytest.raises(DecodeError, match=r"TIFF pixel format .*16.* is not supported"):
        ImagePyramid(write_tiff(COLOR.astype(np.float16)))


def test_pyramid_enforces_max_megapixels_for_color_float_tiff():
    with pytest.raises(DecodeError, match=r"128x152 .* exceeds max_megapixels=0\.01"):
        ImagePyramid(write_tiff(COLOR.astype(np.float32)), max_megapixels=0.01)
