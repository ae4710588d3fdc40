import pytest

from fer_kernels.training.cli import TrainingCLI
from fer_kernels.training.fit import fit_model
from fer_kernels.training.process import configure_training_process


@pytest.fixture(scope="session")
def build_training_cli():
    """Return a function that builds the `TrainingCLI` for `fit`, with the command's process settings."""

    def build(*args):
        configure_training_process()
        return TrainingCLI("fit", [str(arg) for arg in args])

    return build


@pytest.fixture(scope="session")
def run_training(build_training_cli):
    """Return a function that runs `fit` without the ONNX export, and returns the `TrainingCLI`."""

    def run(*args):
        cli = build_training_cli(*args)
        fit_model(cli)
        return cli

    return run


@pytest.fixture(scope="session")
def quickstart_checkpoint_path(run_training, tmp_path_factory):
    """The validated `last.ckpt` of one epoch of the quickstart config. Tests must not modify the file."""
    cli = run_training(
        "--config=quickstart",
        "--trainer.accelerator=cpu",
        "--trainer.max_epochs=1",
        f"--trainer.default_root_dir={tmp_path_factory.mktemp('runs')}",
    )
    return cli.run_directory.get_checkpoint_path("last")
