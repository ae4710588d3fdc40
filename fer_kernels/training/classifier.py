"""The LightningModule that trains and calibrates a network."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from lightning.pytorch import LightningModule
from lightning.pytorch.callbacks import Timer
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from torchmetrics import MeanMetric

from fer_kernels.detection.crop import CropConfig
from fer_kernels.errors import UserError
from fer_kernels.metadata import METADATA_KEY, ModelInfo
from fer_kernels.models import Network
from fer_kernels.training.calibration import fit_temperature, fit_threshold
from fer_kernels.training.compilation import ForwardFn, compile_for_batch_size
from fer_kernels.training.layer_decay import OptimizerFactory, build_layer_decay_optimizer
from fer_kernels.training.metrics import PredictionCollector, compute_epoch_metrics
from fer_kernels.training.schedulers import WarmupDecay

# Images of shape (N, C, H, W), and class indices of shape (N,) or class probabilities of shape (N, num_classes).
type Batch = tuple[Tensor, Tensor]

DEFAULT_LEARNING_RATE = 1e-3
DEFAULT_MONITORED_METRIC = "val/accuracy"


class DivergedError(UserError):
    """The training loss is NaN or infinite."""


class Classifier(LightningModule):
    """Trains a network to classify images.

    Args:
        network: The network. In a config, null selects the network of `init_from` or `ckpt_path`.
        init_from: A bundled model's name or a checkpoint path, from which `fit` initializes the weights.
        label_smoothing: The fraction of each label's probability that is distributed over all classes.
        mixup: The probability of applying mixup to a batch, which blends pairs of images and their labels.
        mirror: Whether to average the logits of each image and its horizontal flip, in evaluation and in the exported
            model.
        teachers: Bundled model names or checkpoint paths for distillation. Their predictions replace the labels,
            with one teacher per batch in round-robin order.
        compile: Whether to train with `torch.compile`, which requires a C++ compiler and adds startup time.
        layer_decay: The ratio of each layer's learning rate to that of the next layer, in (0, 1]. None gives all
            layers the same learning rate and weight decay.

    Raises:
        UserError: If `network` is None, or `layer_decay` is out of range.
    """

    def __init__(
        self,
        network: Network | None = None,
        init_from: str | None = None,
        label_smoothing: float = 0.0,
        mixup: float = 0.0,
        mirror: bool = False,
        teachers: Sequence[str] = (),
        compile: bool = False,
        layer_decay: float | None = None,
    ) -> None:
        super().__init__()
        if network is None:
            raise UserError(
                "network is None; specify a network, or set model.init_from in the config to use a trained model's",
                parameter="model.network",
            )
        if layer_decay is not None and not 0 < layer_decay <= 1:
            raise UserError(f"expected 0 < layer_decay <= 1, got {layer_decay}", parameter="model.layer_decay")
        self.network = network
        self.init_from = init_from
        self.label_smoothing = label_smoothing
        self.mixup = mixup
        self.mirror = mirror
        self.teachers = teachers
        self.use_compile = compile
        self.layer_decay = layer_decay

        # `TrainingCLI` sets these from the config.
        self.configured_optimizer: Optimizer | None = None
        self.configured_scheduler: LRScheduler | None = None
        # A list instead of an `nn.ModuleList` excludes the teachers from the optimizer and from checkpoints.
        self.teacher_networks: list[Network] = []

        self.info = ModelInfo((), CropConfig())
        self.class_weights: Tensor | None = None
        self.validated_this_epoch = False
        self.prediction_collector = PredictionCollector()
        self.train_loss = MeanMetric(nan_strategy="disable")
        self.train_accuracy = MeanMetric(nan_strategy="disable")
        self._forward_fns: list[ForwardFn] = []  # the network's, followed by each teacher's

    def forward(self, images: Tensor) -> Tensor:
        """Compute uncalibrated logits. In evaluation mode with `mirror`, they are averaged over a horizontal flip.

        Args:
            images: Values from 0 to 1, shape (N, C, H, W).

        Returns:
            Logits, shape (N, num_classes).
        """
        if self.training or not self.mirror:
            return self.network(images)
        logits = self.network(torch.cat([images, images.flip(3)]))
        return logits.float().unflatten(0, (2, -1)).mean(0)

    def setup(self, stage: str) -> None:
        """Read the classes, the crop settings and the class weights from the trainer's DataModule, if it has one."""
        datamodule = self.trainer.datamodule  # type: ignore[attr-defined]
        if datamodule is None:
            return
        self.info = replace(self.info, classes=tuple(datamodule.classes), crop=datamodule.crop)
        if stage == "fit" and datamodule.balance == "weights":
            self.class_weights = datamodule.compute_class_weights().to(self.trainer.strategy.root_device)

    def build_optimizer(self, optimizer_factory: OptimizerFactory) -> Optimizer:
        """Call `optimizer_factory` with the trainable parameters, grouped by layer if `layer_decay` is set."""
        if self.layer_decay is None:
            return optimizer_factory(self.parameters())
        return build_layer_decay_optimizer(self.network, self.layer_decay, optimizer_factory)

    def configure_optimizers(self) -> Any:
        """Return the configured optimizer and scheduler, or Adam with `DEFAULT_LEARNING_RATE` if there is none.

        Raises:
            UserError: If the scheduler is `WarmupDecay` and training has neither a step limit nor a time limit.
        """
        optimizer, scheduler = self.configured_optimizer, self.configured_scheduler
        if optimizer is None:
            return self.build_optimizer(functools.partial(torch.optim.Adam, lr=DEFAULT_LEARNING_RATE))
        if scheduler is None:
            return optimizer
        scheduler_config: dict[str, Any] = {"scheduler": scheduler}
        if isinstance(scheduler, WarmupDecay):
            scheduler.stretch(self._get_total_steps())
            scheduler_config["interval"] = "step"
        elif isinstance(scheduler, ReduceLROnPlateau):
            scheduler_config["monitor"] = getattr(scheduler, "monitor", DEFAULT_MONITORED_METRIC)
            scheduler_config["strict"] = False  # an epoch without validation does not log the metric
        return {"optimizer": optimizer, "lr_scheduler": scheduler_config}

    def _get_total_steps(self) -> float:
        total_steps = self.trainer.estimated_stepping_batches
        if total_steps not in (-1, math.inf):
            return int(total_steps)
        if self._get_time_progress() is None:
            raise UserError(
                "WarmupDecay requires a training run of finite length; set trainer.max_epochs or trainer.max_time",
                parameter="trainer.max_epochs",
            )
        return math.inf

    def _get_time_progress(self) -> tuple[float, float] | None:
        """Return the elapsed and total seconds of `trainer.max_time`, or None if training has no time limit."""
        for callback in self.trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(callback, Timer) and (remaining_seconds := callback.time_remaining()) is not None:
                elapsed_seconds = callback.time_elapsed()
                # All ranks must apply the same learning rate, or their weights diverge.
                return self.trainer.strategy.broadcast((elapsed_seconds, elapsed_seconds + remaining_seconds))
        return None

    def on_train_start(self) -> None:
        """Move the teachers to the training device, and compile the networks if `compile` is set."""
        networks = [self.network, *(teacher.to(self.device).eval() for teacher in self.teacher_networks)]
        if not self.use_compile:
            self._forward_fns = list(networks)
            return
        # A study worker trains many networks, and would otherwise reach torch's recompilation limit.
        torch.compiler.reset()
        # Replaying a CUDA graph overwrites the previous batch's gradients, which breaks gradient accumulation.
        cuda_graphs = self.trainer.accumulate_grad_batches == 1
        batch_size = self.trainer.datamodule.batch_size  # type: ignore[attr-defined]
        self._forward_fns = [compile_for_batch_size(network, batch_size, cuda_graphs) for network in networks]

    def on_train_epoch_start(self) -> None:
        """Reset `validated_this_epoch`."""
        self.validated_this_epoch = False

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """Compute the loss of one batch, with mixup and distillation if they are enabled.

        Args:
            batch: Images of shape (N, C, H, W), and targets of shape (N,) or (N, num_classes).
            batch_idx: The batch's index in the epoch.

        Returns:
            The mean cross-entropy, a scalar.

        Raises:
            DivergedError: If the epoch's mean loss is not finite. It is checked every `log_every_n_steps` steps.
        """
        images, targets = batch
        student, *teachers = self._forward_fns
        mix_weight = self._sample_mix_weight()
        if mix_weight < 1:
            images = _mix_with_previous_sample(images, mix_weight)
        if teachers:
            # The gradient is linear in the targets, so alternating between the teachers optimizes for their average
            # at the cost of one forward pass.
            teacher = teachers[(self.current_epoch + batch_idx) % len(teachers)]
            with torch.no_grad():
                targets = teacher(images).float().softmax(1)
        logits = student(images).float()
        if mix_weight < 1 and not teachers:
            if targets.ndim == 1:
                targets = F.one_hot(targets, logits.shape[1]).float()
            targets = _mix_with_previous_sample(targets, mix_weight)
        loss = F.cross_entropy(logits, targets, self.class_weights, label_smoothing=self.label_smoothing)
        self._update_train_metrics(loss, logits, targets)
        if self.global_step % self.trainer.log_every_n_steps == 0:  # type: ignore[attr-defined]
            self._check_loss_is_finite(self.train_loss.compute())
        return loss

    def _sample_mix_weight(self) -> float:
        """Return the weight of each original sample: uniform in (0.5, 1] with probability `mixup`, and otherwise 1."""
        if self.mixup and torch.rand(()) < self.mixup:
            return 1 - float(torch.rand(())) / 2
        return 1.0

    def _update_train_metrics(self, loss: Tensor, logits: Tensor, targets: Tensor) -> None:
        labels = targets.argmax(1) if targets.ndim == 2 else targets
        # The weights are created on the device, because copying a Python number to a GPU synchronizes with it.
        self.train_loss.update(loss.detach(), loss.new_full((), len(logits)))
        self.train_accuracy.update(logits.argmax(1) == labels, loss.new_ones(()))

    def _check_loss_is_finite(self, loss: Tensor) -> None:
        if not loss.isfinite():
            raise DivergedError(
                f"training loss is {loss.item()} at epoch {self.current_epoch}; "
                "reduce optimizer.lr or set normalize=true on the kernels"
            )

    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        """Make Lightning validate the final weights, which it skips if training ends between scheduled validations.

        This is not a callback's hook, because it must run after the `Timer` callback has set `should_stop`.
        """
        trainer = self.trainer
        if self.global_step == trainer.max_steps:
            trainer.should_stop = True  # Lightning validates in the middle of an epoch only if this is set
        is_final_batch = trainer.is_last_batch and self.current_epoch + 1 == trainer.max_epochs
        if (trainer.should_stop or is_final_batch) and trainer.check_val_every_n_epoch is not None:
            trainer.check_val_every_n_epoch = 1

    def on_train_epoch_end(self) -> None:
        """Log the training metrics, and step a `ReduceLROnPlateau` scheduler if the epoch was validated.

        Raises:
            DivergedError: If the epoch's mean loss is not finite.
            UserError: If the scheduler monitors a metric that is not logged.
        """
        loss = self.train_loss.compute()
        self._check_loss_is_finite(loss)
        self.log("train/loss", loss, prog_bar=True)
        self.log("train/accuracy", self.train_accuracy.compute())
        self.log("train/rate", self.trainer.optimizers[0].param_groups[0]["lr"])
        self.train_loss.reset()
        self.train_accuracy.reset()
        if self.validated_this_epoch:
            self._step_plateau_schedulers()

    def _step_plateau_schedulers(self) -> None:
        """Step before the checkpoint is saved. Lightning steps afterward, so a resumed run would lose that step."""
        for config in self.trainer.lr_scheduler_configs:
            if not isinstance(config.scheduler, ReduceLROnPlateau):
                continue
            if config.monitor not in self.trainer.callback_metrics:
                raise UserError(
                    f"lr_scheduler.monitor={config.monitor!r} is not a logged metric; use {DEFAULT_MONITORED_METRIC}",
                    parameter="lr_scheduler.monitor",
                )
            config.scheduler.step(self.trainer.callback_metrics[config.monitor].item())

    def lr_scheduler_step(self, scheduler: Any, metric: Any | None) -> None:
        """Step any scheduler except `ReduceLROnPlateau`, which `on_train_epoch_end` steps."""
        if isinstance(scheduler, WarmupDecay) and (time_progress := self._get_time_progress()) is not None:
            scheduler.set_elapsed_time(*time_progress)
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()

    def validation_step(self, batch: Batch) -> None:
        """Collect the logits and labels of one batch."""
        images, labels = batch
        self.prediction_collector.update(self(images), labels)

    def test_step(self, batch: Batch) -> None:
        """Collect the logits and labels of one batch."""
        self.validation_step(batch)

    def on_validation_epoch_end(self) -> None:
        """Log the validation metrics, and store them with the calibration in `info`.

        Every checkpoint therefore contains the calibration of its weights, and exporting it requires no dataset.
        """
        logits, labels = self.prediction_collector.compute_and_reset()
        if self.trainer.sanity_checking:
            return
        metrics = compute_epoch_metrics(logits, labels)
        self._log_metrics("val", metrics)
        temperature = fit_temperature(logits, labels)
        threshold = fit_threshold((logits / temperature).softmax(1), labels)
        self.info = replace(self.info, temperature=temperature, uncertain_below=threshold, scores=metrics)
        self.validated_this_epoch = True

    def on_test_epoch_end(self) -> None:
        """Log the test metrics."""
        logits, labels = self.prediction_collector.compute_and_reset()
        self._log_metrics("test", compute_epoch_metrics(logits, labels))

    def _log_metrics(self, split: str, metrics: dict[str, float]) -> None:
        for name, value in metrics.items():
            self.log(f"{split}/{name}", value, prog_bar=name == "accuracy")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Add `info` to the checkpoint."""
        checkpoint[METADATA_KEY] = self.info.to_json()


def _mix_with_previous_sample(values: Tensor, mix_weight: float) -> Tensor:
    """Blend each row, weighted by `mix_weight`, with the previous row of the batch."""
    return values.roll(1, 0).lerp(values, mix_weight)
