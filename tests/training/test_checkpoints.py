"""Loading checkpoints for fine-tuning, evaluation and export."""

import sys
from pathlib import Path

import fake_datasets
import pytest
import torch
from torch.testing import assert_close

from fer_kernels.errors import UserError
from fer_kernels.training.checkpoints import LoadedCheckpoint
from fer_kernels.training.network_factory import build_network

QUICKSTART_ARGS = ["--config=quickstart", "--trainer.accelerator=cpu"]
CUSTOM_KERNEL_MODULE = "custom_kernels"
CUSTOM_KERNEL_PATH = f"{CUSTOM_KERNEL_MODULE}.CustomKernel"
CHECKPOINT_COMMANDS = {
    "export": lambda path: ["export", path, "-o", "model.onnx"],
    "test": lambda path: ["test", *QUICKSTART_ARGS, "--ckpt_path", path],
}


@pytest.fixture(scope="module")
def ferplus_checkpoint():
    return LoadedCheckpoint.open("ferplus")


@pytest.fixture(scope="module")
def initialized_network(build_training_cli, tmp_path_factory):
    """An untrained network for the classes `happy` and `wink`, initialized from the ferplus model."""
    directory = tmp_path_factory.mktemp("fine_tuning")
    fake_datasets.write_class_directories(directory / "faces", ("happy", "wink"))
    paths = [f"--data.root={directory / 'faces'}", f"--trainer.default_root_dir={directory}"]
    return build_training_cli("--config=folder", *paths).model.network


@pytest.mark.xdist_group("fine_tuning")
def test_init_from_copies_all_layers_before_head(initialized_network, ferplus_checkpoint):
    for key, tensor in initialized_network.state_dict().items():
        if not key.startswith(initialized_network.head_name):
            assert torch.equal(tensor, ferplus_checkpoint.state_dict[key])


@pytest.mark.xdist_group("fine_tuning")
def test_init_from_copies_head_row_of_shared_class(initialized_network, ferplus_checkpoint):
    key = f"{initialized_network.head_name}.weight"
    happy_index = ferplus_checkpoint.info.classes.index("happy")
    assert torch.equal(initialized_network.state_dict()[key][0], ferplus_checkpoint.state_dict[key][happy_index])


@pytest.mark.xdist_group("fine_tuning")
def test_init_from_copies_no_head_row_for_new_class(initialized_network, ferplus_checkpoint):
    key = f"{initialized_network.head_name}.weight"
    wink_row = initialized_network.state_dict()[key][1]
    assert not any(torch.equal(wink_row, row) for row in ferplus_checkpoint.state_dict[key])


def test_init_from_preserves_output_in_deeper_network(run_training, build_training_cli, tmp_path):
    fake_datasets.write_fer2013(tmp_path)
    args = ["--config=fast", "--data.root=.", "--trainer.max_steps=1"]
    args += ["--model.network.pretrained=false", "--model.network.conv_kernel=null"]
    shallow = run_training(*args, "--model.network.up_to=layer1.0")
    checkpoint_path = shallow.run_directory.get_checkpoint_path("last")
    deep = build_training_cli(*args, "--model.network.up_to=layer1", f"--model.init_from={checkpoint_path}")

    images = torch.rand(2, 1, 96, 96)
    assert len(deep.model.state_dict()) > len(shallow.model.state_dict())
    assert_close(deep.model.eval()(images), shallow.model.eval()(images))


def test_init_from_logs_untrained_layers(quickstart_checkpoint_path, run_cli):
    checkpoint = LoadedCheckpoint.open(quickstart_checkpoint_path)
    del checkpoint.state_dict["body.0.0.weight"]
    checkpoint.save_weights(Path("partial.ckpt"))
    status, _, stderr = run_cli("fit", *QUICKSTART_ARGS, "--model.init_from=partial.ckpt", "--trainer.fast_dev_run=1")
    assert status == 0
    assert "start untrained: body.0.0\n" in stderr


@pytest.mark.parametrize("command", CHECKPOINT_COMMANDS)
@pytest.mark.parametrize("key", ["body.0.0.weight", "body.0.1.running_mean"])
def test_checkpoint_with_missing_tensor_is_rejected(key, command, quickstart_checkpoint_path, run_cli_expecting_error):
    checkpoint = LoadedCheckpoint.open(quickstart_checkpoint_path)
    del checkpoint.state_dict[key]
    checkpoint.save_weights(Path("partial.ckpt"))
    assert f"no weights for {key}" in run_cli_expecting_error(*CHECKPOINT_COMMANDS[command]("partial.ckpt"))


def test_checkpoint_with_different_network_config_is_rejected(quickstart_checkpoint_path, run_cli_expecting_error):
    args = CHECKPOINT_COMMANDS["test"](quickstart_checkpoint_path)
    assert "network mismatch" in run_cli_expecting_error(*args, "--model.network.conv_kernel.degree=2")


def test_checkpoint_with_class_outside_init_args_is_rejected(run_cli_expecting_error):
    checkpoint = LoadedCheckpoint.open("ferplus")
    checkpoint.get_network_config()["dict_kwargs"] = {"pool_kernel": "this.Kernel"}
    checkpoint.save_weights(Path("modified.ckpt"))
    message = run_cli_expecting_error(
        "fit", *QUICKSTART_ARGS, "--model.network=null", "--model.init_from=modified.ckpt"
    )
    assert "outside init_args" in message


@pytest.fixture(scope="module")
def custom_kernel_run(run_training, tmp_path_factory):
    """The checkpoint of a run with a custom kernel class, and the directory of that class's module."""
    directory = tmp_path_factory.mktemp("custom_kernel")
    source = "from fer_kernels.nn import Dot\nclass CustomKernel(Dot): ...\n"
    (directory / f"{CUSTOM_KERNEL_MODULE}.py").write_text(source)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(directory)
        cli = run_training(
            *QUICKSTART_ARGS,
            "--trainer.max_steps=1",
            f"--trainer.default_root_dir={directory}",
            f"--model.network.conv_kernel={CUSTOM_KERNEL_PATH}",
        )
    return cli.run_directory.get_checkpoint_path("last"), directory


@pytest.fixture
def custom_kernel_checkpoint_path(custom_kernel_run, monkeypatch):
    """The checkpoint's path, while the custom module is importable but not imported."""
    checkpoint_path, module_directory = custom_kernel_run
    monkeypatch.syspath_prepend(module_directory)
    sys.modules.pop(CUSTOM_KERNEL_MODULE, None)
    return checkpoint_path


@pytest.mark.xdist_group("custom_kernel")
@pytest.mark.parametrize(("command", "options"), [("export", []), ("test", ["--model.network=null"])])
def test_custom_class_is_not_imported_without_allow(
    command, options, custom_kernel_checkpoint_path, run_cli_expecting_error
):
    message = run_cli_expecting_error(*CHECKPOINT_COMMANDS[command](custom_kernel_checkpoint_path), *options)
    assert CUSTOM_KERNEL_PATH in message
    assert "(option --allow)" in message
    assert CUSTOM_KERNEL_MODULE not in sys.modules


@pytest.mark.xdist_group("custom_kernel")
def test_custom_class_is_exported_with_allow(custom_kernel_checkpoint_path, run_cli):
    args = CHECKPOINT_COMMANDS["export"](custom_kernel_checkpoint_path)
    assert run_cli(*args, "--allow", CUSTOM_KERNEL_PATH)[0] == 0


@pytest.mark.xdist_group("custom_kernel")
def test_build_network_error_names_parameter_instead_of_option(custom_kernel_checkpoint_path):
    with pytest.raises(UserError, match="allowed_classes") as error:
        build_network(LoadedCheckpoint.open(custom_kernel_checkpoint_path))
    assert "--allow" not in str(error.value)
