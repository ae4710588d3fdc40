"""Process-wide settings: the library does not change them, and the CLI changes them only while a command runs."""

import gc
import importlib
import subprocess
import sys
import threading
import warnings
from pathlib import Path
from unittest import mock

import cv2
import pytest
from PIL import Image
from synthetic_images import HEADS, make_png_header, make_two_face_frames, write_video

from fer_kernels.cli import main as cli_main
from fer_kernels.media.image import open_image

# Runs in a new process, because the test process has already imported the package.
LIBRARY_SCRIPT = """
import os, sys, warnings
import cv2, onnxruntime
from PIL import Image

def get_settings():
    variables = {name: value for name, value in os.environ.items() if "OPENCV" in name or "FFMPEG" in name}
    opencv_settings = cv2.utils.logging.getLogLevel(), cv2.getNumThreads()
    return Image.MAX_IMAGE_PIXELS, "HEIF" in Image.OPEN, list(warnings.filters), opencv_settings, variables

expected = get_settings()
from fer_kernels import Recognizer
recognizer = Recognizer(max_megapixels=1000)
assert recognizer.predict("image.png") and recognizer.predict("image.heic")
assert list(recognizer.predict_video("video.mp4"))
assert get_settings() == expected, (get_settings(), expected)
"""
IMPORT_SCRIPT = """
import sys
from fer_kernels.cli.main import run
try:
    run()
finally:
    print("imported:", sorted({"numpy", "PIL"} & set(sys.modules)))
"""


def get_settings():
    return (
        Image.MAX_IMAGE_PIXELS,
        list(warnings.filters),
        cv2.utils.logging.getLogLevel(),
        cv2.getNumThreads(),
    )


def test_library_does_not_change_settings(recognizer):
    pytest.importorskip("pillow_heif").from_pillow(HEADS[0]).save("image.heic")
    HEADS[0].save("image.png")
    write_video("video.mp4", make_two_face_frames(2))
    recognizer.predict(HEADS[0])  # fills the detector cache, so the subprocess does not import torch
    process = subprocess.run([sys.executable, "-c", LIBRARY_SCRIPT], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize(("args", "expected_status"), [(["--sample"], 0), (["missing.jpg"], 2)])
def test_cli_restores_settings(run_cli, args, expected_status):
    importlib.import_module("fer_kernels.cli.predict")  # a dependency can add warnings filters on import
    expected = get_settings()
    assert run_cli("predict", *args)[0] == expected_status
    assert get_settings() == expected


@pytest.mark.parametrize(
    ("module", "args", "side_length"),
    [
        ("predict", ["predict", "--sample"], 15_800),
        ("predict", ["predict", "--sample", "--max-megapixels", 900], 30_000),
        ("demo", ["demo"], 15_800),
        ("prepare", ["prepare", "--config", "quickstart"], 15_800),
        ("evaluate", ["evaluate", "ferplus", "--config", "quickstart", "-o", "out"], 15_800),
        ("train", ["fit"], 15_800),
        ("train", ["validate"], 15_800),
        ("train", ["test"], 15_800),
        ("study", ["study", "run", "perez", "-o", "out"], 15_800),
    ],
)
def test_cli_opens_images_above_pillow_default_limit(run_cli, monkeypatch, module, args, side_length):
    def open_large_image(*_):
        with warnings.catch_warnings(record=True) as recorded_warnings:
            open_image(make_png_header(side_length), max_megapixels=1000).close()
        assert recorded_warnings == []
        return 0

    monkeypatch.setattr(f"fer_kernels.cli.{module}.run_command", open_large_image)
    status, _, errors = run_cli(*args)
    assert (status, errors) == (0, "")


def test_predict_hides_decoder_logs_for_corrupt_video(recognizer):
    recognizer.predict(HEADS[0])  # fills the detector cache, so the subprocess logs no first-run message
    path = write_video(Path("video.mp4"), make_two_face_frames(2))
    path.write_bytes(path.read_bytes()[:1000])
    command = [sys.executable, "-m", "fer_kernels", "predict", path]
    (summary,) = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert "errors: 1" in summary


@pytest.mark.parametrize("args", [["--help"], ["predict", "--fast"], ["study", "run", "missing", "-o", "out"]])
def test_help_and_usage_errors_do_not_import_numpy_or_pillow(args):
    process = subprocess.run([sys.executable, "-c", IMPORT_SCRIPT, *args], capture_output=True, text=True)
    assert process.stdout.endswith("imported: []\n")


def test_predict_on_image_does_not_import_pyav(recognizer):
    recognizer.predict(HEADS[0])  # fills the detector cache
    script = IMPORT_SCRIPT.replace('"numpy", "PIL"', '"av", "PIL"')
    process = subprocess.run([sys.executable, "-c", script, "predict", "--sample"], capture_output=True, text=True)
    assert process.stdout.endswith("imported: ['PIL']\n")


@pytest.mark.parametrize("error_type", [SystemExit, RuntimeError])
def test_run_unfreezes_garbage_collector_after_exception(monkeypatch, error_type):
    monkeypatch.setattr(sys, "argv", ["fer-kernels", "predict"])
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)  # `run` replaces it; restore it afterward
    monkeypatch.setattr(cli_main, "main", mock.Mock(side_effect=error_type))
    with mock.patch.object(gc, "unfreeze") as unfreeze, pytest.raises(error_type):
        cli_main.run()
    unfreeze.assert_called_once()
