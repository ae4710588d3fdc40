"""Distillation with `model.teachers`."""

import fake_datasets
import pytest
import torch
import torch.nn.functional as F
from lightning.pytorch import Callback
from torch.testing import assert_close

from fer_kernels.training.checkpoints import LoadedCheckpoint
from fer_kernels.training.fit import fit_model
from fer_kernels.training.network_factory import build_network

pytestmark = pytest.mark.xdist_group("teachers")


class StepRecorder(Callback):
    """Records the images, the student's logits and the loss of each training step."""

    def __init__(self):
        self.steps = []

    def on_train_batch_end(self, trainer, pl_module, outputs, batch, batch_idx):
        images, _ = batch
        with torch.no_grad():
            self.steps.append((images, pl_module.network(images), outputs["loss"]))


@pytest.fixture(scope="module")
def teacher_checkpoints():
    return [LoadedCheckpoint.open(name) for name in ("fer2013", "ferplus")]


@pytest.fixture(scope="module")
def distillation_run(teacher_checkpoints, build_training_cli, tmp_path_factory):
    """The recorded steps and the best checkpoint of a three-step run with two teachers."""
    directory = tmp_path_factory.mktemp("distillation")
    cli = build_training_cli(
        "--config=distil/fer2013",
        f"--data.root={fake_datasets.write_fer2013(directory / 'data')}",
        "--data.batch_size=4",
        f"--model.teachers={[str(checkpoint.path) for checkpoint in teacher_checkpoints]}",
        "--model.compile=false",
        # Without mixup and weight updates, `StepRecorder` reproduces the logits of the training step.
        "--model.mixup=0",
        "--optimizer=torch.optim.SGD",
        "--optimizer.lr=0",
        "--trainer.accelerator=cpu",
        "--trainer.max_epochs=1",
        "--trainer.check_val_every_n_epoch=1",
        "--trainer.limit_train_batches=3",
        f"--trainer.default_root_dir={directory}",
    )
    recorder = StepRecorder()
    cli.trainer.callbacks.append(recorder)
    fit_model(cli)
    return recorder.steps, LoadedCheckpoint.open(cli.run_directory.get_checkpoint_path("best"))


def test_teachers_provide_targets_in_round_robin_order(distillation_run, teacher_checkpoints):
    steps, _ = distillation_run
    first_teacher, second_teacher = (build_network(checkpoint).eval() for checkpoint in teacher_checkpoints)
    for (images, logits, loss), teacher in zip(steps, [first_teacher, second_teacher, first_teacher], strict=True):
        expected_loss = -(teacher(images).softmax(1) * F.log_softmax(logits, 1)).sum(1).mean()
        assert_close(loss, expected_loss)


def test_checkpoint_excludes_teacher_weights(distillation_run):
    _, checkpoint = distillation_run
    assert checkpoint.state_dict.keys() == LoadedCheckpoint.open("fer2013").state_dict.keys()


def test_checkpoint_stores_only_file_names_of_teachers(distillation_run):
    _, checkpoint = distillation_run
    assert checkpoint.info.config["model"]["teachers"] == ["fer2013.ckpt", "ferplus.ckpt"]


def test_teacher_with_different_classes_is_rejected(run_cli_expecting_error):
    assert "class mismatch" in run_cli_expecting_error("fit", "--config=quickstart", "--model.teachers=[ferplus]")
