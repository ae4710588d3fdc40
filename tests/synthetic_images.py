"""Test images and videos, composed from two public-domain portraits."""

import struct
import zlib

import cv2
import numpy as np
from PIL import Image
from skimage import data

from fer_kernels.detection.boxes import box_iou
from fer_kernels.inference.drawing import sample_photo

ASTRONAUT = Image.fromarray(data.astronaut())
HOPPER = Image.open(sample_photo()).convert("RGB")
ASTRONAUT_BOX = 181, 61, 266, 175
# Square portraits in which the face is half the image height.
HEADS = ASTRONAUT.crop((110, 4, 338, 232)), HOPPER.crop((37, 0, 487, 450))


def compose_scene(size, heads, background=110):
    """Paste portraits on a gray image. Each item of `heads` is (index into HEADS, left, top, side length)."""
    image = Image.new("RGB", size, (background,) * 3)
    for head_index, left, top, side_length in heads:
        head = HEADS[head_index].resize((side_length, side_length), Image.Resampling.LANCZOS)
        image.paste(head, (left, top))
    return image


def compute_iou(box1, box2):
    """Return the intersection over union of two (x1, y1, x2, y2) boxes."""
    return box_iou(np.array([box1], float), np.array([box2], float))[0, 0]


def compute_mean_absolute_error(actual, expected):
    """Return the mean absolute pixel difference between two images or arrays."""
    return np.abs(np.asarray(actual, float) - np.asarray(expected, float)).mean()


def write_video(path, images, fps=10, codec="mp4v"):
    """Encode PIL images of equal size as a video, and return `path`."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), fps, images[0].size)
    for image in images:
        writer.write(cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2BGR))
    writer.release()
    return path


def make_two_face_frames(frame_count=12):
    """Return 480x240 frames in which two faces move apart horizontally."""
    return [
        compose_scene((480, 240), [(0, 80 - 3 * index, 40, 150), (1, 250 + 3 * index, 50, 140)])
        for index in range(frame_count)
    ]


def make_png_header(side_length):
    """Return a PNG file that declares a square RGB image but contains no pixel data."""

    def encode_chunk(chunk_type, body):
        return struct.pack(">I", len(body)) + chunk_type + body + struct.pack(">I", zlib.crc32(chunk_type + body))

    image_header = struct.pack(">2I5B", side_length, side_length, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + encode_chunk(b"IHDR", image_header) + encode_chunk(b"IDAT", b"")
