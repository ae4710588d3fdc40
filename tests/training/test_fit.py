"""The `fit`, `validate` and `test` commands."""

import json
from pathlib import Path

import fake_datasets
import numpy as np
import onnx
import pytest
import torch
import yaml
from torch.testing import assert_close

from fer_kernels import resources
from fer_kernels.cli.main import main
from fer_kernels.training.checkpoints import LoadedCheckpoint
from fer_kernels.training.network_factory import build_network

QUICKSTART_ARGS = ["--config=quickstart", "--trainer.accelerator=cpu"]
FAKE_DATASET_WRITERS = {
    "FER2013DataModule": fake_datasets.write_fer2013,
    "FERPlusDataModule": fake_datasets.write_fer2013,
    "RAFDBDataModule": fake_datasets.write_rafdb,
    "ExpWDataModule": fake_datasets.write_expw,
    "FolderDataModule": fake_datasets.write_class_directories,
    "MNISTDataModule": lambda root: fake_datasets.write_idx_dataset(root, "MNIST"),
    "FashionMNISTDataModule": lambda root: fake_datasets.write_idx_dataset(root, "FashionMNIST"),
    "CIFAR10DataModule": fake_datasets.write_cifar10,
}
# Options that make the configs for a GPU fast enough on a CPU, by config directory.
CPU_OVERRIDES = {
    "teacher": ["--model.network.name=test_vit", "--model.network.size=32"],
    "distil": ["--model.teachers=[fer2013, ferplus]", "--model.compile=false"],
}


@pytest.mark.parametrize("config_name", [name for name in resources.list_configs() if name != "quickstart"])
def test_bundled_config_trains_its_network(config_name, run_training, tmp_path):
    config = yaml.safe_load(resources.list_configs()[config_name].read_text())
    datamodule_name = config["data"]["class_path"].rpartition(".")[2]
    data_root = FAKE_DATASET_WRITERS[datamodule_name](tmp_path / "data")
    config_directory = config_name.partition("/")[0]
    overrides = ["--trainer.max_epochs=1", "--trainer.check_val_every_n_epoch=1"]
    if "pretrained" in str(config):
        overrides.append("--model.network.pretrained=false")
    overrides += CPU_OVERRIDES.get(config_directory, [])

    cli = run_training("--config", config_name, "--data.root", data_root, *overrides)

    checkpoint = LoadedCheckpoint.open(cli.run_directory.get_checkpoint_path("best"))
    assert checkpoint.info.scores["samples"] == len(cli.datamodule.get_split_indices("val"))
    assert np.isfinite(checkpoint.info.scores["loss"])
    has_kernel_layers = any(hasattr(layer, "kernel") for layer in build_network(checkpoint).modules())
    assert has_kernel_layers == (config_directory != "teacher")


@pytest.fixture(scope="module")
def custom_classes_model_path(tmp_path_factory):
    """The model of a one-step run on the classes `happy` and `=wink`."""
    directory = tmp_path_factory.mktemp("custom_classes")
    fake_datasets.write_class_directories(directory / "faces", ("happy", "=wink"))
    paths = [f"--data.root={directory / 'faces'}", f"--trainer.default_root_dir={directory}"]
    assert main(["fit", "--config=folder", "--trainer.max_steps=1", *paths]) == 0
    return directory / "folder/version_0/model.onnx"


@pytest.mark.xdist_group("custom_classes")
def test_fit_exports_custom_classes_for_predict(custom_classes_model_path, run_cli):
    assert run_cli("predict", "--sample", "--model", custom_classes_model_path, "-o", "out.jsonl")[0] == 0
    assert {"p_=wink", "p_happy"} < set(json.loads(Path("out.jsonl").read_text()))


@pytest.mark.xdist_group("custom_classes")
def test_fit_stores_only_last_component_of_data_root(custom_classes_model_path):
    metadata = json.loads(onnx.load(custom_classes_model_path).metadata_props[-1].value)
    assert metadata["config"]["data"]["init_args"]["root"] == "faces"


def test_option_overrides_config_that_follows_it(build_training_cli):
    cli = build_training_cli("--trainer.max_epochs", 2, *QUICKSTART_ARGS)
    assert cli.config.trainer.max_epochs == 2


def test_config_overrides_earlier_config(build_training_cli):
    Path("override.yaml").write_text("name: override")
    cli = build_training_cli("--config", "quickstart", "--config=override.yaml")
    assert cli.config.name == "override"


@pytest.fixture(scope="module")
def repeated_runs(run_training, tmp_path_factory):
    """The directories of a run, a run from its saved config, and a run with another seed."""
    args = [*QUICKSTART_ARGS, "--trainer.max_epochs=1", "--data.augment.rotate=10", "--data.num_workers=2"]
    args.append(f"--trainer.default_root_dir={tmp_path_factory.mktemp('repeated_runs')}")
    original = run_training(*args).run_directory
    repeated = run_training("--config", original.config_path).run_directory
    reseeded = run_training(*args, "--seed_everything=1").run_directory
    return original, repeated, reseeded


def load_final_weights(run_directory):
    return LoadedCheckpoint.open(run_directory.get_checkpoint_path("last")).state_dict


@pytest.mark.xdist_group("repeated_runs")
def test_fit_creates_new_version_for_each_run(repeated_runs):
    assert [run_directory.path.name for run_directory in repeated_runs] == ["version_0", "version_1", "version_2"]


@pytest.mark.xdist_group("repeated_runs")
def test_saved_config_reproduces_weights(repeated_runs):
    original, repeated, _ = repeated_runs
    assert_close(load_final_weights(repeated), load_final_weights(original), rtol=0, atol=0)


@pytest.mark.xdist_group("repeated_runs")
def test_seed_changes_weights(repeated_runs):
    original, _, reseeded = repeated_runs
    key = "body.0.0.weight"
    assert not torch.equal(load_final_weights(reseeded)[key], load_final_weights(original)[key])


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        (["fit"], "--config with a file"),
        (["fit", "--config", "papers/fer2013"], "paper/fer2013"),
        (["fit", "--config", "paper/fer2013"], "kaggle.com"),
        (["fit", "--config", "folder"], "one subdirectory of images per class"),
        (["fit", *QUICKSTART_ARGS, "--trainer.epochs", "3"], "--trainer.epochs"),
        (["fit", *QUICKSTART_ARGS, "--model.network.conv_kernel.degree", "0"], "degree"),
        (["fit", *QUICKSTART_ARGS, "--model.network", "null"], "(option --model.network)"),
        (["fit", *QUICKSTART_ARGS, "--optimizer.lr", "-1"], "learning rate"),
        (["fit", *QUICKSTART_ARGS, "--ckpt_path", "last"], "contains no run"),
        (["fit", *QUICKSTART_ARGS, "--ckpt_path", "ferplus"], "--model.init_from"),
        (["fit", *QUICKSTART_ARGS, "--model.init_from", "fer"], "ferplus"),
        (["fit", *QUICKSTART_ARGS, "--model.init_from", "ferplus"], "network mismatch"),
        (["test", *QUICKSTART_ARGS], "--ckpt_path"),
        (["test", *QUICKSTART_ARGS, "--ckpt_path", "ferplus"], "class mismatch"),
        (["export", __file__, "-o", "model.onnx"], "not a checkpoint"),
    ],
)
def test_invalid_argument_fails_before_creating_run_directory(args, expected_message, run_cli_expecting_error):
    assert expected_message in run_cli_expecting_error(*args)
    assert not Path("runs").exists()


def test_fit_reports_divergence(run_cli):
    overrides = ["--model.network.dense_kernel.normalize=false", "--optimizer.lr=1e6"]
    status, _, stderr = run_cli("fit", *QUICKSTART_ARGS, *overrides)
    assert status == 2
    assert "reduce optimizer.lr" in stderr


def test_fit_rejects_warmup_decay_without_limit(run_cli):
    status, _, stderr = run_cli("fit", *QUICKSTART_ARGS, "--lr_scheduler=WarmupDecay", "--trainer.max_epochs=-1")
    assert status == 2
    assert "(option --trainer.max_epochs)" in stderr
