"""Summaries for inspecting a dataset: sample counts, and a contact sheet of its crops.

Each function builds the crop cache if it is incomplete.
"""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fer_kernels.datamodules.augmentation import Augmenter
from fer_kernels.datamodules.base import NO_SPLIT, ImageDataModule
from fer_kernels.datamodules.cropping import CropStatus
from fer_kernels.datamodules.samples import IGNORE_INDEX, OTHER_CLASS_NAME, SPLITS

COUNT_COLUMN_WIDTH = 9  # characters

CROPS_PER_CLASS = 8
MAX_CLASSES = 40
CROP_SELECTION_SEED = 0
# The contact sheet's layout, in pixels.
THUMBNAIL_SIZE = 100
THUMBNAIL_SPACING = 4
GRID_STEP = THUMBNAIL_SIZE + THUMBNAIL_SPACING
CAPTION_WIDTH = 170
CAPTION_TOP_OFFSET = THUMBNAIL_SIZE / 3
CAPTION_FONT_SIZE = 15


def format_counts_table(datamodule: ImageDataModule) -> str:
    """Format the number of samples per class and split as a text table.

    Args:
        datamodule: The dataset.

    Returns:
        A table with one column per split. The class rows are followed by the total, the number of samples in which
        no face was detected, and the number of unreadable samples.
    """
    labels, splits = datamodule.index.labels, datamodule.index.splits
    is_readable = datamodule.crop_statuses != CropStatus.UNREADABLE
    row_masks = [(name, is_readable & (labels == label)) for label, name in enumerate(datamodule.classes)]
    if (labels[splits != NO_SPLIT] == IGNORE_INDEX).any():
        row_masks.append((OTHER_CLASS_NAME, is_readable & (labels == IGNORE_INDEX)))
    row_masks += [
        ("total", is_readable),
        ("no face found, kept", datamodule.crop_statuses == CropStatus.FALLBACK),
        ("unreadable, skipped", ~is_readable),
    ]

    title_width = max(len(title) for title, _ in row_masks)
    lines = [" " * title_width + "".join(split.rjust(COUNT_COLUMN_WIDTH) for split in SPLITS)]
    for title, mask in row_masks:
        counts = [np.count_nonzero(mask & (splits == split)) for split in SPLITS]
        lines.append(title.ljust(title_width) + "".join(str(count).rjust(COUNT_COLUMN_WIDTH) for count in counts))
    if excluded_count := np.count_nonzero(splits == NO_SPLIT):
        lines.append(f"The dataset's protocol excludes {excluded_count} more samples.")
    return "\n".join(lines)


def list_sample_names(datamodule: ImageDataModule, status: CropStatus) -> list[str]:
    """List the samples that have a given crop status.

    Args:
        datamodule: The dataset.
        status: The crop status to select.

    Returns:
        The sample names in index order, without the samples that the dataset's protocol excludes.
    """
    is_selected = (datamodule.crop_statuses == status) & (datamodule.index.splits != NO_SPLIT)
    return [datamodule.index.names[index] for index in np.flatnonzero(is_selected)]


def render_contact_sheet(datamodule: ImageDataModule) -> Image.Image:
    """Render a grid of training crops for the first `MAX_CLASSES` classes.

    Args:
        datamodule: The dataset.

    Returns:
        An RGB image with one row of crops per class. If augmentation is enabled, each row is followed by the same
        crops after augmentation.
    """
    rows = _select_contact_sheet_rows(datamodule)
    sheet_size = (CAPTION_WIDTH + CROPS_PER_CLASS * GRID_STEP, THUMBNAIL_SPACING + len(rows) * GRID_STEP)
    sheet = Image.new("RGB", sheet_size, "white")
    draw = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(CAPTION_FONT_SIZE)
    for row_index, (caption, crops) in enumerate(rows):
        top = THUMBNAIL_SPACING + row_index * GRID_STEP
        draw.text((THUMBNAIL_SPACING, top + CAPTION_TOP_OFFSET), caption, fill="black", font=font)
        for column_index, crop in enumerate(crops):
            thumbnail = Image.fromarray(crop.squeeze()).resize((THUMBNAIL_SIZE, THUMBNAIL_SIZE))
            sheet.paste(thumbnail, (CAPTION_WIDTH + column_index * GRID_STEP, top))
    return sheet


def _select_contact_sheet_rows(datamodule: ImageDataModule) -> list[tuple[str, np.ndarray]]:
    """Return the caption and the crops of each row."""
    train_indices = datamodule.get_split_indices("train")
    train_labels = datamodule.index.labels[train_indices]
    all_crops = datamodule.index.cache.load_crops()
    generator = np.random.default_rng(CROP_SELECTION_SEED)
    rows = []
    for label, class_name in enumerate(datamodule.classes[:MAX_CLASSES]):
        selected_indices = generator.permutation(train_indices[train_labels == label])[:CROPS_PER_CLASS]
        crops = all_crops[selected_indices]
        rows.append((class_name, crops))
        if datamodule.augment:
            augmented_crops = Augmenter(datamodule.augment)(crops.copy(), seed=[label])
            rows.append((f"{class_name},\naugmented", augmented_crops))
    return rows
