"""Image decoding: formats, orientation, arrays and size limits."""

import importlib.util
import warnings
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from synthetic_images import ASTRONAUT, HOPPER, compute_mean_absolute_error, make_png_header

from fer_kernels.errors import UserError
from fer_kernels.media.image import DecodeError, open_image
from fer_kernels.media.pyramid import ImagePyramid

PORTRAIT = HOPPER.resize((128, 152))
GRAYSCALE = np.asarray(PORTRAIT.convert("L"))


@pytest.fixture
def heic_path():
    pytest.importorskip("pillow_heif").from_pillow(PORTRAIT).save("image.heic", quality=95)
    return Path("image.heic")


@pytest.mark.parametrize("extension", ["jpg", "png", "tiff", "webp", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pyramid_applies_exif_orientation_like_pillow(orientation, extension, monkeypatch):
    monkeypatch.setattr("fer_kernels.media.image.STRIP_PIXELS", 5000)  # forces several strips
    path = f"image.{extension}"
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    PORTRAIT.save(path, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(path))
    assert expected.size == (PORTRAIT.size if orientation < 5 else PORTRAIT.size[::-1])
    for pyramid in (ImagePyramid(path), ImagePyramid(Image.open(path))):
        assert (pyramid.width, pyramid.height) == expected.size
        assert compute_mean_absolute_error(pyramid.get_level(1), expected.reduce(2)) < 2
        assert np.array_equal(pyramid.get_level(0), expected)


@pytest.mark.parametrize(
    ("filename", "image", "save_options"),
    [
        ("cmyk.jpg", PORTRAIT.convert("CMYK"), {"quality": 95}),
        ("progressive.JPG", PORTRAIT, {"progressive": True, "quality": 95}),
        ("stereo.mpo", PORTRAIT, {"save_all": True, "append_images": [PORTRAIT.rotate(90)], "quality": 95}),
        ("multipage.tiff", PORTRAIT, {"save_all": True, "append_images": [PORTRAIT.rotate(90)]}),
        ("png-content.jpg", PORTRAIT, {"format": "PNG"}),
        ("palette.gif", PORTRAIT.quantize(), {}),
        ("alpha.png", PORTRAIT.convert("RGBA"), {}),
        ("rgb.bmp", PORTRAIT, {}),
        ("container.jp2", PORTRAIT, {}),
        ("codestream.j2k", PORTRAIT, {"irreversible": True}),
    ],
)
def test_pyramid_decodes_color_formats(filename, image, save_options):
    image.save(filename, **save_options)
    assert compute_mean_absolute_error(ImagePyramid(filename).get_level(0), PORTRAIT) < 4


@pytest.mark.parametrize(
    "array",
    [GRAYSCALE, GRAYSCALE.astype(np.uint16) * 257, (GRAYSCALE / 255).astype(np.float32)],
    ids=["uint8", "uint16", "float32"],
)
def test_pyramid_converts_grayscale_to_rgb(array):
    Image.fromarray(array).save("image.tiff")
    for source in (array, array[:, :, None], "image.tiff"):
        assert np.array_equal(ImagePyramid(source).get_level(0), np.dstack([GRAYSCALE] * 3))


def test_pyramid_downscales_lossless_jpeg():
    encoder = av.CodecContext.create("ljpeg", "w")
    encoder.width, encoder.height, encoder.pix_fmt = *PORTRAIT.size, "yuvj444p"
    (packet,) = encoder.encode(av.VideoFrame.from_image(PORTRAIT))
    assert ImagePyramid(bytes(packet)).get_level(2).shape == (38, 32, 3)


def test_pyramid_composites_transparency_onto_white():
    transparent = PORTRAIT.convert("RGBA")
    transparent.putalpha(0)
    assert (ImagePyramid(transparent).get_level(0) == 255).all()


def test_pyramid_decodes_heic(heic_path):
    for source in (heic_path, heic_path.read_bytes()):
        assert compute_mean_absolute_error(ImagePyramid(source).get_level(0), PORTRAIT) < 4


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        (GRAYSCALE.astype(float), "float64"),
        (GRAYSCALE.astype(int), "int64"),
        (np.zeros((3, 9, 9), np.uint8), "shape"),
        ([[0]], "list"),
    ],
)
def test_pyramid_rejects_unsupported_source(source, expected_message):
    with pytest.raises(UserError, match=expected_message):
        ImagePyramid(source)


@pytest.mark.parametrize("seed", range(10))
def test_crop_and_resize_matches_pillow(seed):
    left, top, side_length = np.random.default_rng(seed).uniform([0, 0, 30], [100, 100, 400])
    box = left, top, left + side_length, top + side_length
    actual = ImagePyramid(ASTRONAUT).crop_and_resize(box, 100, bicubic=True)
    assert compute_mean_absolute_error(actual, ASTRONAUT.resize((100, 100), box=box)) < 3


def test_open_image_names_missing_heic_extra(heic_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(DecodeError, match="heic extra"):
        open_image(heic_path)


def test_open_image_rejects_corrupt_heic(heic_path):
    with pytest.raises(DecodeError, match="not an image"):
        open_image(heic_path.read_bytes()[:16])


@pytest.mark.parametrize("side_length", [16_000, 60_000], ids=["below-pillow-limit", "above-pillow-limit"])
def test_open_image_enforces_max_megapixels_from_header(side_length, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 300_000_000)
    with pytest.raises(DecodeError, match="exceeds max_megapixels=250") as raised:
        open_image(make_png_header(side_length))
    assert raised.value.parameter == "max_megapixels"


def test_open_image_explains_pillow_limit():
    with pytest.raises(DecodeError, match=r"179 megapixels; increase PIL\.Image\.MAX_IMAGE_PIXELS"):
        open_image(make_png_header(14_000))


def test_open_image_explains_pillow_warning_raised_as_error():
    with warnings.catch_warnings(action="error"), pytest.raises(DecodeError, match=r"89\.5 .*MAX_IMAGE_PIXELS"):
        open_image(make_png_header(10_000))


def test_open_image_respects_increased_pillow_limit(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 250_000_000)
    with open_image(make_png_header(14_000)) as image:
        assert image.size == (14_000, 14_000)
