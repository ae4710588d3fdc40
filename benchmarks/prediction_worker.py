"""Time one tool for `prediction.py`, in that tool's own Python environment, and print the results as a line of JSON."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

# The default minimum face size of fer-kernels, repeated here so that the MTCNN baseline does not import the package.
MIN_FACE_PIXELS = 24
MIN_FACE_DIVISOR = 40


class Tool(NamedTuple):
    """Functions that take a path and return the number of faces: in an image, or in each frame of a video."""

    count_image_faces: Callable[[str], int]
    count_video_faces: Callable[[str], Iterator[int]] | None = None


def load_fer_kernels() -> Tool:
    """Load this project's `Recognizer` with its default settings."""
    from fer_kernels import Recognizer

    recognizer = Recognizer()

    def count_image_faces(path: str) -> int:
        return len(recognizer.predict(path))

    def count_video_faces(path: str) -> Iterator[int]:
        for frame in recognizer.predict_video(path):
            yield len(frame.faces)

    return Tool(count_image_faces, count_video_faces)


def load_fer(use_mtcnn: bool) -> Tool:
    """Load the `fer` package, with its MTCNN or its Haar cascade detector."""
    import cv2
    from fer.fer import FER

    detector = FER(mtcnn=use_mtcnn)

    def count_image_faces(path: str) -> int:
        return len(detector.detect_emotions(cv2.imread(path)))

    def count_video_faces(path: str) -> Iterator[int]:
        # fer's Video class is not used, because it also annotates and saves every frame.
        capture = cv2.VideoCapture(path)
        while (frame := capture.read()[1]) is not None:
            yield len(detector.detect_emotions(frame))

    return Tool(count_image_faces, count_video_faces)


def load_mtcnn(match_min_face: bool) -> Tool:
    """Load facenet-pytorch's detector without a classifier, optionally with fer-kernels' minimum face size."""
    from facenet_pytorch import MTCNN
    from PIL import Image

    detector = MTCNN(keep_all=True)

    def count_image_faces(path: str) -> int:
        image = Image.open(path)
        if match_min_face:
            detector.min_face_size = max(MIN_FACE_PIXELS, min(image.size) / MIN_FACE_DIVISOR)
        boxes = detector.detect(image)[0]
        return 0 if boxes is None else len(boxes)

    return Tool(count_image_faces)


TOOL_LOADERS: dict[str, Callable[[], Tool]] = {
    "fer-kernels": load_fer_kernels,
    "fer, MTCNN": partial(load_fer, use_mtcnn=True),
    "fer, Haar": partial(load_fer, use_mtcnn=False),
    "MTCNN.detect": partial(load_mtcnn, match_min_face=False),
    "MTCNN.detect, same min_face": partial(load_mtcnn, match_min_face=True),
}


def main(tool_name: str, job: dict[str, Any]) -> None:
    """Print the total face count and the mean seconds per image or frame for each workload.

    Args:
        tool_name: A key of `TOOL_LOADERS`.
        job: `launch_time` is the Unix time at which this process was started, `startup_image` the path of the first
            image, `image_sets` a list of paths for each workload, and `video` a path or None.
    """
    tool = TOOL_LOADERS[tool_name]()
    face_count = tool.count_image_faces(job["startup_image"])
    results = {"startup": [face_count, time.time() - job["launch_time"]]}
    for workload, paths in job["image_sets"].items():
        start_time = time.perf_counter()
        face_count = sum(map(tool.count_image_faces, paths))
        results[workload] = [face_count, (time.perf_counter() - start_time) / len(paths)]
    if job["video"] and tool.count_video_faces is not None:
        start_time = time.perf_counter()
        face_counts = list(tool.count_video_faces(job["video"]))
        results["video frame"] = [sum(face_counts), (time.perf_counter() - start_time) / len(face_counts)]
    print("\n" + json.dumps(results))  # a tool's own output may not end with a newline


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
