"""Invalid metadata, truncated and corrupt files, and formats that cannot be decoded."""

import io
import wave
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageFile
from synthetic_images import HOPPER

from fer_kernels.media.image import DecodeError
from fer_kernels.media.pyramid import ImagePyramid

# Pillow warns about some invalid metadata.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::PIL.Image.DecompressionBombWarning")

PORTRAIT = HOPPER.resize((64, 80))
PIXELS = np.asarray(PORTRAIT)
TWELVE_BIT_PIXELS = PIXELS.astype(np.uint16) << 4
CORRUPTIONS_PER_FORMAT = 120
JPEG_OPTIONS = {
    "baseline": {},
    "optimized": {"optimize": True, "subsampling": 0},
    "restarts": {"restart_marker_rows": 1},
    "progressive": {"progressive": True},
}


def encode_image(image_format, image=PORTRAIT, **options):
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def encode_tiff(values, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, values, **options)
    return buffer.getvalue()


def encode_heic():
    buffer = io.BytesIO()
    pytest.importorskip("pillow_heif").from_pillow(PORTRAIT).save(buffer)
    return buffer.getvalue()


def build_exif(orientation=1):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif[ExifTags.Base.Make] = "Camera maker"
    exif[ExifTags.Base.XResolution] = 72
    exif[ExifTags.Base.ResolutionUnit] = 2
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.ISOSpeedRatings] = 100
    return exif


def corrupt_bytes(content, rng, start, stop):
    """Replace one to four bytes between the offsets `start` and `stop` with random values."""
    corrupted = np.frombuffer(content, np.uint8).copy()
    offsets = rng.integers(start, min(stop, len(content)), rng.integers(1, 5))
    corrupted[offsets] = rng.integers(0, 256, len(offsets))
    return corrupted.tobytes()


ENCODERS = {
    **{name: lambda name=name: encode_image(name) for name in ("BMP", "GIF", "PPM", "JPEG2000")},
    **{name: lambda name=name: encode_image(name, exif=build_exif(6)) for name in ("JPEG", "PNG", "WEBP", "AVIF")},
    "progressive JPEG": lambda: encode_image("JPEG", progressive=True),
    "MPO": lambda: encode_image("MPO", save_all=True, append_images=[PORTRAIT]),
    "TIFF": lambda: encode_image("TIFF", exif=build_exif(6)),
    "LZW TIFF": lambda: encode_image("TIFF", compression="tiff_lzw"),
    "float TIFF": lambda: encode_tiff(PIXELS[:, :, 0].astype(np.float32)),
    "color float TIFF": lambda: encode_tiff(PIXELS.astype(np.float32), photometric="rgb"),
    "planar TIFF": lambda: encode_tiff(TWELVE_BIT_PIXELS.transpose(2, 0, 1), photometric="rgb", planarconfig=2),
    "12-bit TIFF": lambda: encode_tiff(TWELVE_BIT_PIXELS, photometric="rgb"),
    "12-bit PNG": lambda: cv2.imencode(".png", TWELVE_BIT_PIXELS)[1].tobytes(),
    "12-bit JPEG 2000": lambda: cv2.imencode(".jp2", TWELVE_BIT_PIXELS)[1].tobytes(),
    "HEIC": encode_heic,
}


@pytest.mark.parametrize("image_format", ENCODERS)
def test_pyramid_raises_only_decode_error_for_corrupt_file(image_format):
    content = ENCODERS[image_format]()
    assert ImagePyramid(content).get_level(0).size == PIXELS.size
    rng = np.random.default_rng(0)
    error_count = 0
    for _ in range(CORRUPTIONS_PER_FORMAT // 3):
        truncated = content[: rng.integers(len(content))]
        for corrupted in (truncated, corrupt_bytes(content, rng, 0, 256), corrupt_bytes(content, rng, 0, len(content))):
            try:
                pyramid = ImagePyramid(corrupted, max_megapixels=1)
                pyramid.crop_and_resize(pyramid.bounds, 16)
                assert pyramid.get_level(0).shape == (pyramid.height, pyramid.width, 3)
            except DecodeError:
                error_count += 1
    assert error_count > 0


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP"])
def test_pyramid_ignores_invalid_exif(image_format):
    exif = build_exif().tobytes()
    expected = np.asarray(Image.open(io.BytesIO(encode_image(image_format))))
    rng = np.random.default_rng(0)
    truncated_blocks = [exif[:length] for length in range(7, len(exif), 3)]
    for invalid_exif in truncated_blocks + [corrupt_bytes(exif, rng, 6, len(exif)) for _ in range(60)]:
        actual = ImagePyramid(encode_image(image_format, exif=invalid_exif)).get_level(0)
        assert np.array_equal(np.sort(actual, axis=None), np.sort(expected, axis=None))  # in any orientation


def test_pyramid_keeps_jpeg_orientation_with_truncated_exif():
    exif = build_exif(6).tobytes()
    content = encode_image("JPEG", exif=exif[: exif.index(b"Camera maker")])  # the tags remain, without their values
    expected = np.rot90(Image.open(io.BytesIO(encode_image("JPEG"))), -1)
    assert np.array_equal(ImagePyramid(content).get_level(0), expected)


@pytest.mark.parametrize("invalid_header", [b"MM\0+", b"\0\0\0\0"])
def test_pyramid_keeps_avif_orientation_with_invalid_exif(invalid_header):
    content = encode_image("AVIF", exif=build_exif(6))
    assert content.count(b"MM\0*") == 1
    actual = ImagePyramid(content.replace(b"MM\0*", invalid_header)).get_level(0)
    assert np.array_equal(actual, np.rot90(Image.open(io.BytesIO(content)), -1))


@pytest.mark.parametrize("offset", [0, 3, 2**31])
def test_pyramid_ignores_invalid_exif_offset_in_tiff(offset):
    content = encode_tiff(PIXELS, extratags=[(ExifTags.IFD.Exif - 1, "I", 1, offset), (274, "H", 1, 6)])
    content = content.replace((ExifTags.IFD.Exif - 1).to_bytes(2, "little"), ExifTags.IFD.Exif.to_bytes(2, "little"), 1)
    assert np.array_equal(ImagePyramid(content).get_level(0), np.rot90(PIXELS, -1))


def test_pyramid_ignores_invalid_resolution_offset_in_tiff():
    content = bytearray(encode_tiff(PIXELS))
    value_offset = tifffile.TiffFile(io.BytesIO(content)).pages[0].tags["XResolution"].offset + 8
    content[value_offset : value_offset + 4] = b"\xff" * 4
    assert np.array_equal(ImagePyramid(bytes(content)).get_level(0), PIXELS)


@pytest.mark.parametrize("image_format", [name for name in ENCODERS if "TIFF" in name or "12-bit" in name])
def test_pyramid_never_returns_incomplete_pixels_of_truncated_file(image_format):
    content = ENCODERS[image_format]()
    expected = ImagePyramid(content).get_level(0)
    for length in [*range(0, 300, 7), *range(300, len(content), len(content) // 40)]:
        with suppress(DecodeError):
            assert np.array_equal(ImagePyramid(content[:length]).get_level(0), expected)


@pytest.mark.parametrize("options", JPEG_OPTIONS.values(), ids=JPEG_OPTIONS)
@pytest.mark.parametrize("missing_byte_count", [1, 2])
@pytest.mark.parametrize("level", [0, 2])
def test_pyramid_decodes_jpeg_without_end_marker(options, missing_byte_count, level):
    for quality in range(30, 100, 10):
        content = encode_image("JPEG", quality=quality, exif=build_exif(6), **options)
        actual = ImagePyramid(content[:-missing_byte_count]).get_level(level)
        assert np.array_equal(actual, ImagePyramid(content).get_level(level))
    assert not ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize("options", JPEG_OPTIONS.values(), ids=JPEG_OPTIONS)
def test_pyramid_never_returns_incomplete_pixels_of_truncated_jpeg(options):
    content = encode_image("JPEG", PORTRAIT.resize((32, 48)), **options)
    expected = np.asarray(Image.open(io.BytesIO(content)))
    decoded_lengths = []
    for length in range(len(content)):
        with suppress(DecodeError):
            assert np.array_equal(ImagePyramid(content[:length]).get_level(0), expected)
            decoded_lengths.append(length)
    assert min(decoded_lengths) >= len(content) - 4


@pytest.mark.parametrize(
    ("header", "expected_name"),
    [
        (b"\xff\x0a", "JPEG XL"),
        (b"\0\0\0\x0cJXL \r\n\x87\n", "JPEG XL"),
        (b"II*\0\x10\0\0\0CR\x02\0", "camera RAW"),
        (b"\0\0\0\x18ftypcrx ", "camera RAW"),
        (b"IIRO\x08\0\0\0", "camera RAW"),
        (b"FUJIFILMCCD-RAW 0201", "camera RAW"),
        (b"ID3\x04\0", "MP3 audio"),
        (b"\xff\xfb\x90\0", "MP3 audio"),
        (b"fLaC\0\0\0\x22", "FLAC audio"),
        (b'<?xml version="1.0"?>\n<svg>', "SVG"),
    ],
)
def test_pyramid_names_unsupported_format(header, expected_name):
    with pytest.raises(DecodeError, match=expected_name) as raised:
        ImagePyramid(header + bytes(100))
    assert "corrupt" not in str(raised.value)


def test_pyramid_names_wav_format():
    with wave.open("speech.wav", "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(1600))
    with pytest.raises(DecodeError, match="WAV audio, and has no video stream"):
        ImagePyramid("speech.wav")


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize(("photometric", "is_raw"), [("cfa", True), ("minisblack", False)])
def test_pyramid_rejects_thumbnail_only_if_subdirectory_has_sensor_data(byte_order, photometric, is_raw):
    with tifffile.TiffWriter("image.tif", byteorder=byte_order) as writer:
        writer.write(PIXELS, subifds=1)
        writer.write(TWELVE_BIT_PIXELS[:, :, 0], photometric=photometric)
    if is_raw:
        with pytest.raises(DecodeError, match="camera RAW"):
            ImagePyramid("image.tif")
    else:
        assert np.array_equal(ImagePyramid("image.tif").get_level(0), PIXELS)


@pytest.mark.parametrize(
    ("filename", "tags"), [("image.tif", [(ExifTags.Base.DNGVersion, "B", 4, (1, 4, 0, 0))]), ("image.NEF", [])]
)
def test_pyramid_rejects_tiff_with_raw_tag_or_extension(filename, tags):
    Path(filename).write_bytes(encode_tiff(PIXELS, extratags=tags))
    with pytest.raises(DecodeError, match="camera RAW"):
        ImagePyramid(filename)


@pytest.mark.parametrize(
    "filename",
    ["twelve_bit.png", "float_highlight.tif", "nan_pixel.tif", "invalid_exif.webp", "missing_end_marker.jpg"],
)
def test_predict_finds_one_face_in_regression_image(filename, recognizer, get_real_data_path):
    assert len(recognizer.predict(get_real_data_path("regressions") / filename)) == 1
