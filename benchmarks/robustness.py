"""Measure a model's accuracy on perturbed FER+ validation images, and its latency for one face.

    python benchmarks/robustness.py FER2013_ROOT [--model ferplus]

Geometric perturbations alternate their direction from image to image. The end-to-end measurement pads each face into
a larger image, and uses the largest face that `Recognizer.predict` detects.
"""

import argparse
import functools
import statistics
import timeit
from collections.abc import Callable

import cv2
import numpy as np

from fer_kernels import Recognizer
from fer_kernels.datamodules import FERPlusDataModule
from fer_kernels.datamodules.fer2013 import IMAGE_SIZE
from fer_kernels.metrics import compute_accuracy
from fer_kernels.parallel import ordered_map

LATENCY_REPEAT_COUNT = 200
END_TO_END_PADDING = 50  # pixels on each side
NO_FACE_LABEL = -1

# Maps a uint8 crop of shape (size, size) and its index in the dataset to a perturbed crop of the same shape.
Perturbation = Callable[[np.ndarray, int], np.ndarray]


def warp_crop(crop: np.ndarray, index: int, rotation: float = 0, scale: float = 0, shift: float = 0) -> np.ndarray:
    """Apply an affine transform around the center.

    Args:
        crop: uint8 array of shape (size, size).
        index: The crop's index. The sign alternates with every index, and the shift axis with every second one.
        rotation: The rotation, in degrees.
        scale: The relative change of scale.
        shift: The translation, as a fraction of the size.

    Returns:
        The transformed crop.
    """
    size = len(crop)
    center = (size - 1) / 2
    sign = (-1) ** index
    shift_axis = index // 2 % 2
    matrix = cv2.getRotationMatrix2D((center, center), sign * rotation, 1 + sign * scale)
    matrix[shift_axis, 2] += sign * shift * size
    return cv2.warpAffine(crop, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)


def compress_jpeg(crop: np.ndarray, quality: int) -> np.ndarray:
    """Encode a grayscale crop as JPEG at `quality`, and decode it again."""
    _, encoded = cv2.imencode(".jpg", crop, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))


PERTURBATIONS: dict[str, Perturbation] = {
    "unchanged": lambda crop, _: crop,
    "10% shift": functools.partial(warp_crop, shift=0.1),
    "10% scale": functools.partial(warp_crop, scale=0.1),
    "15 degree rotation": functools.partial(warp_crop, rotation=15),
    "brightness x 0.4": lambda crop, _: (crop * 0.4).round().astype(np.uint8),
    "blur of 1.5 px": lambda crop, _: cv2.GaussianBlur(crop, (0, 0), sigmaX=1.5),
    "JPEG quality 20": lambda crop, _: compress_jpeg(crop, quality=20),
}


def measure_latency(recognizer: Recognizer, crop: np.ndarray) -> float:
    """Return the median time in seconds to classify one crop at FER2013's resolution."""
    batch = [cv2.resize(crop, (IMAGE_SIZE, IMAGE_SIZE))]
    return statistics.median(timeit.repeat(lambda: recognizer.classify(batch), number=1, repeat=LATENCY_REPEAT_COUNT))


def predict_end_to_end(recognizer: Recognizer, crop: np.ndarray) -> int:
    """Pad a crop, and return the predicted label of the largest detected face, or `NO_FACE_LABEL`."""
    faces = recognizer.predict(np.pad(crop, END_TO_END_PADDING, "edge"))
    if not faces:
        return NO_FACE_LABEL
    return recognizer.classes.index(faces[0].expression)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="the directory that contains fer2013.csv and fer2013new.csv")
    parser.add_argument("--model", default="ferplus", help="a bundled model name or an ONNX file")
    args = parser.parse_args()
    recognizer = Recognizer(args.model)
    datamodule = FERPlusDataModule(args.root, crop="given")
    dataset = datamodule.build_dataset("val")
    crops = datamodule.index.cache.load_crops()[dataset.sample_indices, :, :, 0]

    print(f"latency for one face on one core: {1e3 * measure_latency(recognizer, crops[0]):.1f} ms")

    name_width = max(map(len, PERTURBATIONS))
    for name, perturb in PERTURBATIONS.items():
        perturbed_crops = [perturb(crop, index) for index, crop in enumerate(crops)]
        predicted_labels = recognizer.classify(perturbed_crops).argmax(axis=1)
        print(f"{name:{name_width}}  {compute_accuracy(predicted_labels, dataset.labels):.2%}", flush=True)

    predicted_labels = np.array(list(ordered_map(functools.partial(predict_end_to_end, recognizer), crops)))
    is_detected = predicted_labels != NO_FACE_LABEL
    detected_accuracy = compute_accuracy(predicted_labels[is_detected], dataset.labels[is_detected])
    overall_accuracy = compute_accuracy(predicted_labels, dataset.labels)
    print(
        f"end to end: {is_detected.mean():.2%} detected, "
        f"accuracy {detected_accuracy:.2%} on detected faces and {overall_accuracy:.2%} overall"
    )


if __name__ == "__main__":
    main()
