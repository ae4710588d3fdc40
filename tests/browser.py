"""Start the demo server, and Chromium with a video file as its camera. The benchmarks also use this module."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import cv2
import numpy as np

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
# Chromium must not contact any host except the server under test.
OFFLINE_FLAGS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _read_server_url(process):
    for line in process.stdout:
        if match := re.match(r"Serving the demo at (\S+)", line):
            return match[1]
    raise RuntimeError(f"the demo exited with status {process.wait()} before printing its URL")


@contextmanager
def run_demo_server(*args, program=("-m", "fer_kernels"), **environment):
    """Run `fer-kernels demo` on a free port, and yield its URL and its process.

    Args:
        *args: Additional options for the command.
        program: The Python interpreter's arguments that start the CLI.
        **environment: Additional environment variables.
    """
    command = [sys.executable, *program, "demo", "--port", str(find_free_port()), *map(str, args)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            yield _read_server_url(process), process
        finally:
            process.send_signal(signal.SIGTERM)


def write_camera_video(path, images, fps=30):
    """Write PIL images to a Y4M file for `launch_chromium`, and return its path."""
    with path.open("wb") as file:
        file.write(f"YUV4MPEG2 W{images[0].width} H{images[0].height} F{fps}:1 Ip A1:1 C420jpeg\n".encode())
        for image in images:
            file.write(b"FRAME\n" + cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2YUV_I420).tobytes())
    return path


@contextmanager
def launch_chromium(playwright, camera_video, allow_camera=True):
    """Yield a headless browser whose camera plays the file `camera_video` in a loop."""
    flags = [
        "--disable-gpu",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={camera_video}",
        "--use-fake-ui-for-media-stream" if allow_camera else "--use-fake-ui-for-media-stream=deny",
        *OFFLINE_FLAGS,
    ]
    with playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=flags) as browser:
        yield browser
