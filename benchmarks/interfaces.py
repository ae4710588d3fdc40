"""Measure the time and peak memory of each command and Python entry point, on a small and a large input. Linux only.

    python benchmarks/interfaces.py PHOTOS VIDEO [--only predict videos ...]

Each measurement runs in a new process. Large directories are built from symbolic links to the photos, and long videos
by looping the given one. The time of a Python call excludes its imports.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2

from fer_kernels.datamodules.discovery import iter_image_files
from fer_kernels.media.video import VideoReader
from fer_kernels.study.schema import CellResult, CurvePoint
from fer_kernels.study.spec import read_spec
from fer_kernels.study.store import ResultStore

INPUT_COUNTS = (200, 2000)  # photos or video frames
CALL_COUNT = 200  # calls of `Recognizer.predict`, or HTTP requests
CROP_COUNTS = (1, 1000, 10000)
STUDY_SEED_COUNTS = (100, 1000)
STUDY_EPOCH_COUNT = 20
MAX_LOOP_FRAMES = 300
CLASS_NAMES = ("happy", "sad", "neutral")
TESTS_DIRECTORY = Path(__file__).resolve().parents[1] / "tests"

# The peak is read from /proc because `getrusage` in a child process includes the parent's peak.
MEASUREMENT_TEMPLATE = """
import time
{setup}
start_time = time.perf_counter()
{statement}
seconds = time.perf_counter() - start_time
print(seconds, *[line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")])
"""
COMMAND_TEMPLATE = """
import sys
from fer_kernels.cli.main import run
sys.argv[1:] = {args}
try:
    run()
except SystemExit as error:
    assert error.code == {expected_status}, error.code
"""
RECOGNIZER_SETUP = """
import numpy as np
from fer_kernels import Recognizer
recognizer = Recognizer()
"""
SERVER_IMPORTS = f"""
import sys, httpx
sys.path.append({str(TESTS_DIRECTORY)!r})
import browser
"""
CLIENT_SETUP = """
import atexit
server = browser.run_demo_server()
url, _ = server.__enter__()
atexit.register(server.__exit__, None, None, None)
client = httpx.Client(trust_env=False)
"""


@dataclass(frozen=True)
class Inputs:
    """The photos and the video given on the command line."""

    photo_paths: list[Path]
    video: VideoReader


def measure_code(title: str, statement: str, setup: str = "") -> None:
    """Run Python code in a new process, and print its time and peak memory.

    Args:
        title: The label of the output line.
        statement: The code to time.
        setup: Code that runs first and is not timed. Without it, the time is that of the entire process.
    """
    script = MEASUREMENT_TEMPLATE.format(setup=setup, statement=statement)
    start_time = time.perf_counter()
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    process_seconds = time.perf_counter() - start_time
    if process.returncode:
        sys.exit(process.stderr)
    statement_seconds, peak_kilobytes = map(float, process.stdout.split()[-2:])
    seconds = statement_seconds if setup else process_seconds
    print(f"{title:46}{seconds:8.3f} s {peak_kilobytes / 1024:6.0f} MB", flush=True)


def measure_command(title: str, *args: object, expected_status: int = 0) -> None:
    """Measure `fer-kernels` with these arguments."""
    measure_code(title, COMMAND_TEMPLATE.format(args=list(map(str, args)), expected_status=expected_status))


def create_symlink_dataset(photo_paths: list[Path], count: int) -> Path:
    """Create a dataset of `count` links. Its splits are explicit, so links to one photo are not grouped together."""
    root = Path(f"photos{count}")
    if root.exists():
        return root
    for index, path in enumerate(itertools.islice(itertools.cycle(photo_paths), count)):
        split = "val" if index % 2 else "train"
        class_directory = root / split / CLASS_NAMES[index % len(CLASS_NAMES)]
        class_directory.mkdir(parents=True, exist_ok=True)
        (class_directory / f"{index}{path.suffix}").symlink_to(path)
    return root


def write_looped_video(video: VideoReader, frame_count: int) -> str:
    """Write a video of `frame_count` frames that loops the start of `video`, and return its path."""
    frames = [cv2.cvtColor(frame, cv2.COLOR_RGB2BGR) for _, frame in itertools.islice(video, MAX_LOOP_FRAMES)]
    height, width = frames[0].shape[:2]
    path = f"{frame_count}.mp4"
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"mp4v"), video.fps, (width, height))
    for frame in itertools.islice(itertools.cycle(frames), frame_count):
        writer.write(frame)
    writer.release()
    return path


def benchmark_startup(inputs: Inputs) -> None:
    """Measure help, usage errors and imports."""
    measure_command("--help", "--help")
    measure_command("usage error", "predict", "--unknown-option", expected_status=2)
    measure_command("missing file", "predict", "missing.jpg", expected_status=2)
    measure_command("fit --help", "fit", "--help")
    package_modules = ("fer_kernels", "fer_kernels.inference", "fer_kernels.nn", "fer_kernels.datamodules")
    for module in (*package_modules, "torch", "lightning"):
        measure_code(f"import {module}", f"import {module}")


def benchmark_photo_prediction(inputs: Inputs) -> None:
    """Measure prediction on photos and face crops."""
    measure_command("predict, 1 photo", "predict", inputs.photo_paths[0])
    for count in INPUT_COUNTS:
        root = create_symlink_dataset(inputs.photo_paths, count)
        measure_command(f"predict, {count} photos", "predict", root, "-o", f"{count}.csv")
    paths = list(map(str, inputs.photo_paths[:CALL_COUNT]))
    measure_code(
        f"Recognizer.predict, {CALL_COUNT} photos",
        f"for index in range({CALL_COUNT}): recognizer.predict(paths[index % len(paths)])",
        f"{RECOGNIZER_SETUP}paths = {paths}; recognizer.predict(paths[0])",
    )
    for count in CROP_COUNTS:
        setup = f"crops = np.random.randint(0, 256, ({count}, 48, 48), np.uint8); recognizer.classify(crops[:1])"
        measure_code(f"classify, {count} crops", "recognizer.classify(crops)", RECOGNIZER_SETUP + setup)


def benchmark_video_prediction(inputs: Inputs) -> None:
    """Measure prediction on videos."""
    paths = {count: write_looped_video(inputs.video, count) for count in INPUT_COUNTS}
    for count, path in paths.items():
        measure_command(f"predict, {count} frames", "predict", path, "-o", f"video{count}.csv")
    count = min(INPUT_COUNTS)
    statement = f"for frame in recognizer.predict_video({paths[count]!r}): pass"
    measure_code(f"predict_video, {count} frames", statement, RECOGNIZER_SETUP)


def benchmark_http_api(inputs: Inputs) -> None:
    """Measure the demo server's startup and its HTTP API."""
    measure_code("demo startup", "with browser.run_demo_server(): pass", SERVER_IMPORTS)
    paths = list(map(str, inputs.photo_paths[:CALL_COUNT]))
    measure_code(
        f"POST /faces, {CALL_COUNT} photos (client memory)",
        f"for index in range({CALL_COUNT}):\n"
        "    client.post(url + 'faces', content=bodies[index % len(bodies)]).raise_for_status()",
        f"{SERVER_IMPORTS}{CLIENT_SETUP}bodies = [open(path, 'rb').read() for path in {paths}]",
    )


def benchmark_training(inputs: Inputs) -> None:
    """Measure `prepare`, `fit`, `evaluate` and `export`."""
    for count in INPUT_COUNTS:
        data_args = ("--config", "folder", "--data.root", create_symlink_dataset(inputs.photo_paths, count))
        measure_command(f"prepare, {count} photos", "prepare", *data_args)
        measure_command(f"fit to its first step, {count} photos", "fit", *data_args, "--trainer.fast_dev_run", 1)
        evaluate_args = ("ferplus", *data_args, "--split", "val", "-o", f"report{count}")
        measure_command(f"evaluate, {count // 2} faces", "evaluate", *evaluate_args)
    measure_command("fit --config quickstart", "fit", "--config", "quickstart")
    checkpoint_path = "runs/quickstart/version_0/checkpoints/last.ckpt"
    measure_command("export, quickstart", "export", checkpoint_path, "-o", "small.onnx")
    measure_command("export, ferplus", "export", "ferplus", "-o", "large.onnx")


def benchmark_study_report(inputs: Inputs) -> None:
    """Measure `study report` on synthetic results, since its cost depends only on their number."""
    curve = [CurvePoint(epoch=epoch, seconds=epoch, train=0.9, val=0.8) for epoch in range(1, STUDY_EPOCH_COUNT + 1)]
    for seed_count in STUDY_SEED_COUNTS:
        Path("spec.yaml").write_text(f"base: quickstart\nrates: [1, 2, 3]\nseeds: {list(range(seed_count))}")
        study = read_spec("spec.yaml")
        store = ResultStore(Path(f"study{seed_count}"))
        for cell in study.cells:
            accuracy = 0.8 + cell.seed % 9 / 100
            result = CellResult(collapsed=False, validation=accuracy, held_out=accuracy, training=accuracy, curve=curve)
            store.write_result(cell.key, result)
        store.consolidate(study.plan)
        measure_command(f"study report, {len(study.cells)} cells", "study", "report", store.directory)


# The keys are the values of `--only`.
BENCHMARKS: dict[str, Callable[[Inputs], None]] = {
    "starts": benchmark_startup,
    "predict": benchmark_photo_prediction,
    "videos": benchmark_video_prediction,
    "api": benchmark_http_api,
    "training": benchmark_training,
    "reports": benchmark_study_report,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a directory of photos with faces")
    parser.add_argument("video", type=Path, help="a video with faces")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS, help="the benchmarks to run")
    args = parser.parse_args()
    inputs = Inputs(list(iter_image_files(args.photos.resolve())), VideoReader(args.video.resolve()))
    with tempfile.TemporaryDirectory() as work_directory:
        os.chdir(work_directory)
        os.environ["FER_KERNELS_CACHE"] = str(Path(work_directory, "cache"))
        measure_command("predict, empty cache", "predict", "--sample")
        for name, benchmark in BENCHMARKS.items():
            if name in args.only:
                benchmark(inputs)


if __name__ == "__main__":
    main()
