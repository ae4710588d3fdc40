"""Identify formats that cannot be decoded, so that an intact file is not reported as corrupt."""

import re
from typing import BinaryIO

from fer_kernels.media.tiff import TIFF_SIGNATURES, has_raw_sensor_data

_HEADER_SIZE = 256
_CAMERA_RAW = "camera RAW"
# These contain TIFF structures, and some vendors mark the sensor data only in private tags.
_TIFF_RAW_EXTENSIONS = frozenset(
    f".{name}" for name in "3fr arw cr2 dcr dng erf fff iiq k25 kdc mef mos nef nrw pef sr2 srf srw".split()
)
# Regular expressions that match at the start of a file.
_IMAGE_SIGNATURES = {
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JPEG XR": rb"II\xbc\x01",
    _CAMERA_RAW: (
        rb"II\*\0....(?:CR\x02|IIII)|....ftypcrx |II\x1a\0\0\0HEAPCCDR|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD-RAW|FOVb|\0MRM"
    ),
    "OpenEXR": rb"v/1\x01",
    "Radiance HDR": rb"#\?(?:RADIANCE|RGBE)",
    "Photoshop": rb"8BPS",
    "PDF": rb"%PDF-",
    "PostScript": rb"%!PS",
    "SVG": rb"(?:<[?!].*)?<svg",
}
_AUDIO_SIGNATURES = {
    "MP3": rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "MP2": rb"\xff[\xf4\xf5\xfc\xfd]",
    "AAC": rb"\xff[\xf0\xf1\xf8\xf9]",
    "AC-3": rb"\x0b\x77",
    "WAV": rb"(?:RIFF|RF64)....WAVE",
    "FLAC": rb"fLaC",
    "AIFF": rb"FORM....AIF[FC]",
    "CAF": rb"caff",
    "AMR": rb"#!AMR",
}


def describe_unsupported_format(file: BinaryIO, extension: str = "") -> str | None:
    """Return an error message that names the format of a file, or None if it is not a known unsupported format.

    Args:
        file: The file, at position 0.
        extension: The extension of its name, with the dot. It is used only if the content is TIFF.
    """
    header = file.read(_HEADER_SIZE)
    if audio_format := _match_signature(_AUDIO_SIGNATURES, header):
        return f"the file is {audio_format} audio, and has no video stream"
    image_format = _match_signature(_IMAGE_SIGNATURES, header)
    is_tiff = image_format is None and header.startswith(TIFF_SIGNATURES)
    if is_tiff and (extension.lower() in _TIFF_RAW_EXTENSIONS or has_raw_sensor_data(file)):
        image_format = _CAMERA_RAW
    return image_format and f"the {image_format} format is not supported; convert the file to JPEG or PNG"


def _match_signature(signatures: dict[str, bytes], header: bytes) -> str | None:
    return next((name for name, signature in signatures.items() if re.match(signature, header, re.DOTALL)), None)
