"""Write small synthetic datasets in the directory layouts of the real downloads. Each dataset writer returns `root`."""

import struct

import numpy as np
from PIL import Image
from synthetic_images import HEADS, compose_scene

from fer_kernels.datamodules.benchmark_datasets import CIFAR10DataModule
from fer_kernels.datamodules.samples import EXPRESSIONS

CLASS_COUNT = len(EXPRESSIONS)
FACE_REGION = (0.26, 0.26, 0.74, 0.74)  # fractions of a portrait's size
NOISE_STANDARD_DEVIATION = 3

FER2013_USAGES = ["Training"] * 21 + ["PublicTest"] * 7 + ["PrivateTest"] * 7
FER2013_BLANK_ROW = 3
FER2013_DUPLICATE_ROW = 28  # a test row with the pixels of training row 0
FERPLUS_HEADER = "Usage,Image name,neutral,happiness,surprise,sadness,anger,disgust,fear,contempt,unknown,NF"
FERPLUS_COLUMN_BY_LABEL = [4, 5, 6, 1, 3, 2, 0]
FERPLUS_VOTE_COLUMN_COUNT = 10
FERPLUS_VOTES_PER_IMAGE = 10
# All other rows have unanimous votes for their FER2013 label.
FERPLUS_VOTES_BY_ROW = {
    1: [4, 4, 0, 0, 0, 0, 0, 0, 2, 0],  # no majority
    2: [0, 0, 0, 0, 0, 0, 0, 0, 0, 10],  # not a face
    4: [2, 4, 1, 1, 1, 1, 0, 0, 0, 0],  # a majority only after single votes are discarded
    5: [1, 0, 0, 0, 0, 0, 0, 9, 0, 0],  # contempt, in the training split
    29: [1, 0, 0, 0, 0, 0, 0, 9, 0, 0],  # contempt, in the test split
}

RAFDB_CLASS_COUNTS = {"basic": 7, "compound": 11}
RAFDB_TRAIN_IMAGES_PER_CLASS = 3
EXPW_IMAGE_COUNT = 12
IDX_IMAGES_MAGIC_NUMBER = 2051
IDX_LABELS_MAGIC_NUMBER = 2049


def save_image(image, path):
    """Save a PIL image, creating its parent directories, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)
    return path


def write_lines(path, lines):
    """Write a text file, creating its parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def make_face_image(index, size=48):
    """Return a tight face crop of portrait `index % 2`, with noise seeded by `index`."""
    portrait = HEADS[index % 2]
    face_box = [round(fraction * portrait.width) for fraction in FACE_REGION]
    pixels = np.asarray(portrait.crop(face_box).resize((size, size)))
    noise = np.random.default_rng(index).normal(0, NOISE_STANDARD_DEVIATION, pixels.shape)
    return Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8))


def make_fer2013_pixels(row_index):
    """Return the uint8 image of shape (48, 48) in a row of the synthetic FER2013."""
    if row_index == FER2013_BLANK_ROW:
        return np.zeros((48, 48), np.uint8)
    face_index = 0 if row_index == FER2013_DUPLICATE_ROW else row_index
    return np.asarray(make_face_image(face_index).convert("L"))


def _make_two_face_image(background):
    """Return an image with a small portrait 0 on the left and a large portrait 1 on the right."""
    return compose_scene((300, 200), [(0, 0, 0, 100), (1, 100, 0, 200)], background)


def write_fer2013(root):
    """Write `fer2013.csv` and FER+'s `fer2013new.csv`."""
    pixel_lines = ["emotion,pixels,Usage"]
    vote_lines = [FERPLUS_HEADER]
    for row_index, usage in enumerate(FER2013_USAGES):
        label = row_index % CLASS_COUNT
        pixels = " ".join(map(str, make_fer2013_pixels(row_index).flat))
        pixel_lines.append(f"{label},{pixels},{usage}")
        unanimous_votes = [0] * FERPLUS_VOTE_COLUMN_COUNT
        unanimous_votes[FERPLUS_COLUMN_BY_LABEL[label]] = FERPLUS_VOTES_PER_IMAGE
        votes = FERPLUS_VOTES_BY_ROW.get(row_index, unanimous_votes)
        vote_lines.append(f"{usage},,{','.join(map(str, votes))}")
    write_lines(root / "fer2013.csv", pixel_lines)
    write_lines(root / "fer2013new.csv", vote_lines)
    return root


def write_fer2013_directories(root):
    """Write FER2013 as Kaggle's class directories."""
    for row_index, usage in enumerate(FER2013_USAGES):
        split_directory = root / ("train" if usage == "Training" else "test")
        path = split_directory / EXPRESSIONS[row_index % CLASS_COUNT] / f"{usage}_{row_index}.jpg"
        save_image(Image.fromarray(make_fer2013_pixels(row_index)), path)
    return root


def _list_rafdb_entries(labels):
    """Return (image ID, label code) pairs."""
    class_count = RAFDB_CLASS_COUNTS[labels]
    train_count = RAFDB_TRAIN_IMAGES_PER_CLASS * class_count
    train_entries = [(f"train_{index + 1:05}", index % class_count + 1) for index in range(train_count)]
    test_entries = [(f"test_{index + 1:04}", index + 1) for index in range(class_count)]
    return train_entries + test_entries


def write_rafdb(root, labels="basic", with_originals=True):
    """Write RAF-DB's official layout. In each original image, the labeled face is the smaller of two."""
    directory = root / labels
    entries = _list_rafdb_entries(labels)
    write_lines(
        directory / "EmoLabel/list_patition_label.txt", [f"{image_id}.jpg {code}" for image_id, code in entries]
    )
    for index, (image_id, _) in enumerate(entries):
        save_image(make_face_image(index, 100), directory / f"Image/aligned/{image_id}_aligned.jpg")
        if with_originals:
            save_image(_make_two_face_image(background=index), directory / f"Image/original/{image_id}.jpg")
            write_lines(directory / f"Annotation/boundingbox/{image_id}_boundingbox.txt", ["24.5 26.0 75.25 77.0 "])
    return root


def write_rafdb_kaggle(root):
    """Write RAF-DB in Kaggle's layout."""
    for index, (image_id, code) in enumerate(_list_rafdb_entries("basic")):
        split = image_id.partition("_")[0]
        save_image(make_face_image(index, 100), root / "DATASET" / split / str(code) / f"{image_id}_aligned.jpg")
    return root


def write_expw(root, label_file="label/label.lst", image_directory="image/origin"):
    """Write ExpW with two labeled faces per image. Face 0 is portrait 0, and face 1 is portrait 1."""
    lines = []
    for index in range(EXPW_IMAGE_COUNT):
        image_name = f"happy_boss_{index}.jpg"
        save_image(_make_two_face_image(background=index), root / image_directory / image_name)
        lines.append(f"{image_name} 0 26 24 76 78 22.9 {index % CLASS_COUNT}")
        lines.append(f"{image_name} 1 50 150 250 150 81.05 {(index + 1) % CLASS_COUNT}")
    write_lines(root / label_file, lines)
    return root


def write_class_directories(root, classes=("calm", "=grin <b>", "wink"), split_names=("",), images_per_class=6):
    """Write `root/SPLIT/CLASS/N.png`, numbered from 1. One default class name needs CSV and HTML escaping."""
    image_number = 0
    for split_name in split_names:
        for class_name in classes:
            for _ in range(images_per_class):
                image_number += 1
                save_image(make_face_image(image_number, 64), root / split_name / class_name / f"{image_number}.png")
    return root


def write_idx_dataset(root, dataset_name):
    """Write random images in the IDX format of MNIST and Fashion-MNIST."""
    raw_directory = root / dataset_name / "raw"
    raw_directory.mkdir(parents=True)
    generator = np.random.default_rng(0)
    for prefix, image_count in (("train", 40), ("t10k", 10)):
        images = generator.integers(0, 256, (image_count, 28, 28), np.uint8)
        labels = bytes(index % 10 for index in range(image_count))
        images_header = struct.pack(">4i", IDX_IMAGES_MAGIC_NUMBER, *images.shape)
        labels_header = struct.pack(">2i", IDX_LABELS_MAGIC_NUMBER, image_count)
        (raw_directory / f"{prefix}-images-idx3-ubyte").write_bytes(images_header + images.tobytes())
        (raw_directory / f"{prefix}-labels-idx1-ubyte").write_bytes(labels_header + labels)
    return root


def write_cifar10(root):
    """Write CIFAR-10 as class directories."""
    return write_class_directories(root, CIFAR10DataModule.class_names, ("train", "test"), images_per_class=3)
