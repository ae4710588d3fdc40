"""Seeded, stratified splits for datasets that lack official ones.

The unit of assignment is a group: the samples that must be in the same split, such as the faces of one image.
"""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable

from fer_kernels.datamodules.samples import Split

# The standard size of a seeded validation or test split, as a fraction of each class.
HOLDOUT_FRACTION = 0.1
SORT_KEY_SIZE_BYTES = 8


def assign_stratified_splits[Group: Hashable](
    labeled_groups: Iterable[tuple[Group, int]], seed: int, val_fraction: float, test_fraction: float = 0
) -> dict[Group, Split]:
    """Assign each group to the training, validation or test split.

    A class with at least three groups is represented in every split whose fraction is nonzero. At least one group of
    each class is in the training split.

    Args:
        labeled_groups: (group, label) pairs. A group that occurs with several labels is stratified by the smallest.
        seed: The seed of the shuffle.
        val_fraction: The approximate fraction of each class to assign to validation.
        test_fraction: The approximate fraction of each class to assign to test.

    Returns:
        The split of each group.
    """
    splits: dict[Group, Split] = {}
    fractions: dict[Split, float] = {"val": val_fraction, "test": test_fraction}
    for groups in _shuffle_within_classes(labeled_groups, seed):
        class_size = len(groups)
        for split, fraction in fractions.items():
            if fraction == 0:
                continue
            target_count = max(1, round(fraction * class_size))
            for _ in range(min(target_count, len(groups) - 1)):
                splits[groups.pop()] = split
        splits.update(dict.fromkeys(groups, "train"))
    return splits


def assign_folds[Group: Hashable](
    labeled_groups: Iterable[tuple[Group, int]], seed: int, val_fold: int, fold_count: int
) -> dict[Group, Split]:
    """Distribute the groups of each class round-robin over cross-validation folds.

    Args:
        labeled_groups: (group, label) pairs. A group that occurs with several labels is stratified by the smallest.
        seed: The seed of the shuffle.
        val_fold: The zero-based index of the validation fold.
        fold_count: The number of folds.

    Returns:
        "val" for each group in the validation fold, and "train" for all others.
    """
    ordered_groups = itertools.chain.from_iterable(_shuffle_within_classes(labeled_groups, seed))
    return {group: "val" if index % fold_count == val_fold else "train" for index, group in enumerate(ordered_groups)}


def _shuffle_within_classes[Group: Hashable](
    labeled_groups: Iterable[tuple[Group, int]], seed: int
) -> list[list[Group]]:
    """Return one shuffled list of unique groups per class, in label order."""
    min_labels: dict[Group, int] = {}
    for group, label in labeled_groups:
        min_labels[group] = min(label, min_labels.get(group, label))
    groups_by_label = defaultdict(list)
    for group, label in min_labels.items():
        groups_by_label[label].append(group)
    return [
        sorted(groups_by_label[label], key=lambda group: _hash_sort_key(group, seed))
        for label in sorted(groups_by_label)
    ]


def _hash_sort_key(group: Hashable, seed: int) -> bytes:
    """Return a pseudorandom sort key that is independent of the platform, the file order and the training seed."""
    return hashlib.blake2b(f"{seed}:{group}".encode(errors="surrogatepass"), digest_size=SORT_KEY_SIZE_BYTES).digest()
