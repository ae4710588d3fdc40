"""Measure the peak memory of prediction on one image, as its face count grows. Linux only.

    python benchmarks/crowd.py [--face-counts 100 300 1000] [--python OTHER_VENV/bin/python]

Each image is a grid of copies of the sample portrait. Each measurement runs in a new process.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from fer_kernels.detection.mtcnn_sessions import get_default_detector
from fer_kernels.inference.drawing import sample_photo

HEAD_BOX = 112, 65, 412, 365  # a square around the face in the sample portrait
ASPECT_RATIO = 1.6
JPEG_QUALITY = 92
KIB_PER_MB = 1e6 / 1024
API_SCRIPT = "import sys, fer_kernels; print(*fer_kernels.Recognizer().predict(sys.argv[1]), sep='\\n')"
# Linux carries a process's peak memory over to the processes that it starts, so a small one starts each command.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_maxrss, usage.ru_utime + usage.ru_stime)
"""


def write_crowd_image(path: Path, face_count: int, cell_size: int) -> tuple[int, int]:
    """Write a grid of `face_count` heads of `cell_size` pixels, and return the image's width and height."""
    head = Image.open(sample_photo()).crop(HEAD_BOX).resize((cell_size, cell_size), Image.Resampling.LANCZOS)
    column_count = math.ceil(math.sqrt(face_count * ASPECT_RATIO))
    image = Image.new("RGB", (column_count * cell_size, math.ceil(face_count / column_count) * cell_size), "gray")
    for index in range(face_count):
        row, column = divmod(index, column_count)
        image.paste(head, (column * cell_size, row * cell_size))
    image.save(path, quality=JPEG_QUALITY)
    return image.size


def measure_command(command: list[str | Path], directory: str) -> tuple[int, float, float]:
    """Run `command` in `directory`, and return its number of output lines, peak RSS in MB and CPU time in seconds."""
    launcher = [sys.executable, "-c", LAUNCHER_SCRIPT, *command]
    *lines, usage = subprocess.run(launcher, cwd=directory, capture_output=True, check=True).stdout.splitlines()
    peak_kib, cpu_time_s = map(float, usage.split())
    return len(lines), peak_kib / KIB_PER_MB, cpu_time_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--face-counts", type=int, nargs="+", default=[100, 300, 1000])
    parser.add_argument("--cell-size", type=int, default=64, help="pixels per head (default: %(default)s)")
    parser.add_argument("--python", default=sys.executable, help="Python executable of the installation to measure")
    args = parser.parse_args()
    get_default_detector()  # fills the detector cache, so that no measurement includes the export
    print(f"On {os.process_cpu_count()} core(s)")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "crowd.jpg")
        interfaces = [("predict", ["-m", "fer_kernels", "predict"], 1), ("Recognizer.predict", ["-c", API_SCRIPT], 0)]
        for face_count in args.face_counts:
            width, height = write_crowd_image(path, face_count, args.cell_size)
            for name, arguments, header_line_count in interfaces:
                line_count, peak_mb, cpu_time_s = measure_command([args.python, *arguments, path], directory)
                print(
                    f"{name:19}{width:5}x{height:<5}{line_count - header_line_count:5} of {face_count:5} faces"
                    f"{peak_mb:7.0f} MB{cpu_time_s:7.1f} s of CPU time",
                    flush=True,
                )


if __name__ == "__main__":
    main()
