from fer_kernels.datamodules.splits import assign_folds, assign_stratified_splits

LABELED_GROUPS = [(f"row {index}", index % 2) for index in range(20)]


def select_groups(splits, split):
    return sorted(group for group, group_split in splits.items() if group_split == split)


def test_stratified_splits_match_version_0_1_0():
    splits = assign_stratified_splits(LABELED_GROUPS, seed=0, val_fraction=0.1, test_fraction=0.1)
    assert select_groups(splits, "val") == ["row 2", "row 7"]
    assert select_groups(splits, "test") == ["row 10", "row 13"]


def test_folds_match_version_0_1_0():
    splits = assign_folds(LABELED_GROUPS, seed=0, val_fold=1, fold_count=5)
    assert select_groups(splits, "val") == ["row 11", "row 15", "row 18", "row 8"]
