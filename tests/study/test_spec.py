import json
from pathlib import Path

import numpy as np
import pytest

from fer_kernels import resources
from fer_kernels.datamodules import DigitsDataModule
from fer_kernels.study.spec import read_spec
from fer_kernels.study.trial import format_cli_args
from fer_kernels.training.cli import TrainingCLI

DIGITS_SAMPLE_COUNT = 1797
FOLD_COUNT = 5


def get_keys(study):
    return [cell.key for cell in study.cells]


def test_cell_key_changes_only_for_cells_that_use_an_edited_module(load_study):
    spec = "base: quickstart\nmodels: {a: {}, b: {model.network.conv_kernel: user_kernels.Tanh}}"
    Path("user_kernels.py").write_text("x = 1")
    keys_before = get_keys(load_study(spec))
    Path("user_kernels.py").write_text("x = 2")
    keys_after = get_keys(load_study(spec))
    assert keys_before[0] == keys_after[0]
    assert keys_before[1] != keys_after[1]


@pytest.mark.parametrize(
    ("variant", "canonical"),
    [
        ("rates: [1e-3]", "rates: [0.001]"),
        ("seeds: ['1', 2.0]", "seeds: [1, 2]"),
        ("seeds: {0, 1}", "seeds: [0, 1]"),
        ("folds: '2'", "folds: 2"),
        ("title: 2024\nbaseline: null", ""),
        ("models: {1: null, renamed: {name: b}}", "models: {a: {}, b: {name: b}}"),
        ("data: {2013: null}", ""),
        ("models: {a: {rate: {quickstart: 1e-3}}}", "rates: [0.001]"),
        ("rates: [1]\nmodels: {a: {rate: {quickstart: null}}}", "rates: [1]"),
        ("models: {a: {options: 1}}", "set: {options: 1}"),
    ],
)
def test_read_spec_gives_equivalent_specs_the_same_keys(load_study, variant, canonical):
    variant_keys = get_keys(load_study(f"base: quickstart\n{variant}"))
    assert variant_keys == get_keys(load_study(f"base: quickstart\n{canonical}"))


def test_read_spec_lets_a_dataset_override_the_target(load_study):
    study = load_study("base: quickstart\ntarget: 0.5\ndata: {a: {}, b: {target: 0.7}, c: {target: null}}")
    assert study.plan.targets == {"a": 0.5, "b": 0.7, "c": None}


def test_read_spec_warns_about_an_invalid_target(load_study, caplog):
    assert load_study("base: quickstart\ntarget: 98%").plan.targets == {"quickstart": None}
    assert caplog.messages == ["spec.yaml: ignoring invalid target='98%'"]


@pytest.mark.parametrize(
    ("spec", "expected_message"),
    [
        ("base: quickstart\nseed: [1]", "unknown key 'seed'; expected one of title, base, set,"),
        ("base: quickstart\nseeds: 3", "invalid seeds=3: expected a list"),
        ("base: quickstart\nrates: [1, high]", "invalid rates.1='high': expected a number"),
        ("base: quickstart\nfolds: [5]", "invalid folds=[5]: expected an integer"),
        ("base: quickstart\nset: [1]", "invalid set=[1]: expected a mapping"),
        ("base: quickstart\nmodels: {a: 1}", "invalid models.a=1: expected a mapping"),
        ("base: quickstart\nmodels: {a: {rate: 0.1}}", "invalid models.a.rate=0.1: expected a mapping"),
        ("base: quickstart\nbaseline: cnn", "invalid baseline='cnn'"),
        ("base: quickstart\nseeds: []", "no cells"),
        ("seeds: [1]", "add the key 'base'"),
        ("base: [", "not valid YAML"),
        ("[1]", "must contain a YAML mapping"),
    ],
)
def test_invalid_spec_prints_single_line_error(run_cli_expecting_error, spec, expected_message):
    Path("spec.yaml").write_text(spec)
    message = run_cli_expecting_error("study", "run", "spec.yaml", "-o", "out")
    assert message.startswith("fer-kernels: spec.yaml")
    assert expected_message in message


@pytest.mark.parametrize("name", resources.list_studies())
def test_bundled_study_dry_run_writes_nothing(name, run_cli):
    assert run_cli("study", "run", name, "-o", "out", "--dry-run")[0] == 0
    assert not Path("out").exists()


@pytest.mark.parametrize("name", resources.list_studies())
def test_bundled_study_options_are_accepted_by_training_cli(name):
    cell = read_spec(name).cells[-1]
    Path("base.yaml").write_text(json.dumps(cell.config))
    cli = TrainingCLI("prepare", ["--config", "base.yaml", *format_cli_args(cell.options)])
    assert cli.datamodule.fold == cell.fold


@pytest.fixture(scope="module")
def held_out_folds():
    return [DigitsDataModule(fold=fold).build_dataset("val") for fold in range(FOLD_COUNT)]


def test_folds_hold_out_every_sample_once(held_out_folds):
    assert sorted(np.concatenate([fold.sample_indices for fold in held_out_folds])) == list(range(DIGITS_SAMPLE_COUNT))


def test_folds_are_stratified(held_out_folds):
    class_counts = [np.bincount(fold.labels) for fold in held_out_folds]
    assert np.ptp(class_counts, axis=0).max() <= 1


def test_folds_train_on_all_remaining_samples(held_out_folds):
    training_indices = DigitsDataModule(fold=0).get_split_indices("train")
    assert len(training_indices) == DIGITS_SAMPLE_COUNT - len(held_out_folds[0])
