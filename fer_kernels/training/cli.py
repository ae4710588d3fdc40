"""The `LightningCLI` that builds a trainer, a model and a DataModule from configs and command-line options."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentError
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar, TQDMProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, instantiate_class
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities.rank_zero import rank_zero_only
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from fer_kernels import resources
from fer_kernels.datamodules import ImageDataModule
from fer_kernels.errors import UserError
from fer_kernels.files import write_atomic
from fer_kernels.models import Network
from fer_kernels.training.callbacks import EpochCheckpoints, SeedEachEpoch
from fer_kernels.training.checkpoints import AtomicCheckpointIO, LoadedCheckpoint
from fer_kernels.training.classifier import Classifier
from fer_kernels.training.config import is_config_subset, move_config_args_first, strip_paths
from fer_kernels.training.hardware import get_trainer_defaults
from fer_kernels.training.network_factory import build_network, disable_pretrained
from fer_kernels.training.run_directory import RunDirectory

logger = logging.getLogger(__name__)

TRAINER_COMMANDS = ("fit", "validate", "test")
DEFAULT_ROOT_DIRECTORY = "runs"
MAX_PARSER_ERROR_LENGTH = 600  # characters
PROGRESS_BAR_REFRESH_BATCHES = 10


class TrainingCLI(LightningCLI):
    """Parses a command line and instantiates the objects that it configures, without running the trainer.

    Args:
        command: The command's name. For a command that is not in `TRAINER_COMMANDS`, only `datamodule` is built.
        args: The command-line arguments that follow the command's name.
        output_directory: The run directory for `fit`. By default, `fit` creates the next version in `runs`, or
            continues in the directory of the `last.ckpt` that it resumes from.

    Attributes:
        run_directory: The directory that `fit` writes to. None for `validate`, `test` and `trainer.fast_dev_run`.
        checkpoint: The checkpoint that `--ckpt_path` selects, if any.

    Raises:
        UserError: If an argument, a config or a checkpoint is invalid.
    """

    model: Classifier
    datamodule: ImageDataModule

    def __init__(self, command: str, args: Sequence[str], output_directory: Path | None = None) -> None:
        self.command = command
        self.run_directory = None if output_directory is None else RunDirectory(output_directory)
        self.checkpoint: LoadedCheckpoint | None = None
        super().__init__(
            Classifier,
            ImageDataModule,
            subclass_mode_data=True,
            save_config_callback=None,
            trainer_defaults={
                "default_root_dir": DEFAULT_ROOT_DIRECTORY,
                "sync_batchnorm": True,
                "num_sanity_val_steps": 0,
            },
            seed_everything_default=0,
            parser_kwargs={"prog": f"fer-kernels {command}", "exit_on_error": False, "description": command},
            args=move_config_args_first(args),
            run=False,
            load_from_checkpoint_support=False,
        )

    @property
    def versions_directory(self) -> Path:
        """The directory that contains the versions of this run name."""
        return Path(self.config.trainer.default_root_dir or DEFAULT_ROOT_DIRECTORY) / self.config.name

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        """Add the top-level options, and link the dataset's class count to the network."""
        parser.add_argument(
            "--name", type=str, default="run", help="The run name. Output goes to <default_root_dir>/<name>/version_N."
        )
        parser.add_argument(
            "--ckpt_path", type=str | None, help="A checkpoint path, or `last` or `best` for the latest run."
        )
        parser.add_argument(
            "--cpu_bfloat16", type=bool, default=False, help="Use mixed precision on a CPU that supports bfloat16."
        )
        parser.add_argument(
            "--allow", type=list[str], default=[], nargs="+", help="Import paths of classes that a checkpoint may use."
        )
        parser.link_arguments("data.num_classes", "model.network.init_args.num_classes", apply_on="instantiate")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        """Parse `args` into `config`, and convert a parser error to a single-line `UserError`."""
        try:
            super().parse_arguments(parser, args)
        except ArgumentError as error:
            message = re.sub(r"\s+", " ", str(error))[:MAX_PARSER_ERROR_LENGTH]
            if "data" in message and "required" in message:
                message = resources.format_missing_config_message()
            raise UserError(f"{message} (see `fer-kernels {self.command} --help`)") from error

    def instantiate_classes(self) -> None:
        """Build `datamodule`, and for `TRAINER_COMMANDS` also `model` and `trainer`."""
        if self.command not in TRAINER_COMMANDS:
            self.datamodule = _build_datamodule(self.config.data)
            return
        initial_checkpoint = self._open_initial_checkpoint()
        self.saved_config = self._serialize_config()
        if initial_checkpoint is not None:
            self._set_network_config(disable_pretrained(self.saved_config["model"]["network"]))
        with _translate_config_errors():
            self.config_init = self.parser.instantiate_classes(self.config)
        self.datamodule, self.model = self.config_init.data, self.config_init.model
        self.model.info = replace(self.model.info, config=strip_paths(self.saved_config))
        if initial_checkpoint is not None:
            self._load_weights(initial_checkpoint)
        if self.command == "fit":
            self.model.teacher_networks = [self._load_teacher(name) for name in self.model.teachers]
        with _translate_config_errors():
            self.model.configured_optimizer, self.model.configured_scheduler = _build_optimizer_and_scheduler(
                self.model, self.config_init.get("optimizer"), self.config_init.get("lr_scheduler")
            )
        # The cache is built before the run directory is created, so that a missing dataset leaves no empty run, and
        # before DDP starts the other processes.
        self.datamodule.prepare_data()
        with _translate_config_errors():
            self.trainer = self._build_trainer()

    def _serialize_config(self) -> dict[str, Any]:
        """Return the config as a dictionary, without `ckpt_path`."""
        config = yaml.safe_load(self.parser.dump(self.config, skip_none=False))
        return {key: value for key, value in config.items() if key != "ckpt_path"}

    def _set_network_config(self, network_config: dict[str, Any]) -> None:
        self.config = self.parser.parse_object({"model": {"network": network_config}}, self.config)

    def _open_initial_checkpoint(self) -> LoadedCheckpoint | None:
        """Open `ckpt_path`, or else `model.init_from`. It also supplies `model.network` if that is null."""
        if self.config.ckpt_path is not None:
            checkpoint = self.checkpoint = self._open_ckpt_path(self.config.ckpt_path)
        elif self.config.model.init_from is not None:
            checkpoint = LoadedCheckpoint.open(self.config.model.init_from)
        elif self.command == "fit":
            return None
        else:
            raise UserError(f"`{self.command}` requires trained weights; set --ckpt_path to a path, `last` or `best`")
        if self.config.model.network is None:
            # Reject classes that are not allowed before the parser imports them.
            build_network(checkpoint, self.config.allow)
            self._set_network_config(checkpoint.get_network_config())
        return checkpoint

    def _open_ckpt_path(self, ckpt_path: str) -> LoadedCheckpoint:
        if ckpt_path in ("last", "best"):
            checkpoint = LoadedCheckpoint.open(RunDirectory.find_latest_checkpoint(self.versions_directory, ckpt_path))
        else:
            checkpoint = LoadedCheckpoint.open(ckpt_path)
        if self.command == "fit" and not checkpoint.resumable:
            raise UserError(
                f"cannot resume from --ckpt_path {ckpt_path}, which contains only weights; "
                "use --model.init_from to start a new run from them"
            )
        return checkpoint

    def _load_weights(self, checkpoint: LoadedCheckpoint) -> None:
        """Load the checkpoint into the network. Only a new training run may have another network or other classes."""
        dataset_classes = tuple(self.datamodule.classes)
        if self.command == "fit" and self.checkpoint is None:
            untrained_layers = checkpoint.transfer_weights(self.model.network, dataset_classes)
            if untrained_layers and _is_rank_zero():
                logger.info(
                    "%s lacks these layers, which start untrained: %s", checkpoint.path, ", ".join(untrained_layers)
                )
            return
        self._check_classes(checkpoint, fix="use `fer-kernels evaluate` to match classes by name")
        stored_config = disable_pretrained(checkpoint.get_network_config())
        current_config = disable_pretrained(self.saved_config["model"]["network"])
        if not is_config_subset(stored_config, current_config):
            raise UserError(
                f"network mismatch: {checkpoint.path} was trained with a different model.network; "
                "use its run's config.yaml, or pass --model.network null to use the checkpoint's network"
            )
        checkpoint.restore(self.model.network)

    def _load_teacher(self, name: str) -> Network:
        checkpoint = LoadedCheckpoint.open(name)
        self._check_classes(checkpoint, fix="fine-tune this teacher on the dataset's classes first")
        return build_network(checkpoint, self.config.allow)

    def _check_classes(self, checkpoint: LoadedCheckpoint, fix: str) -> None:
        """Raise a `UserError` that ends with `fix` unless the checkpoint has the dataset's classes."""
        checkpoint_classes, dataset_classes = list(checkpoint.info.classes), list(self.datamodule.classes)
        if checkpoint_classes != dataset_classes:
            raise UserError(
                f"class mismatch: {checkpoint.path} has classes={checkpoint_classes}, "
                f"the dataset has classes={dataset_classes}; {fix}"
            )

    def _build_trainer(self) -> Trainer:
        trainer_config = self.config_init.trainer
        defaults = get_trainer_defaults(trainer_config.accelerator, self.config.cpu_bfloat16)
        callbacks = [*_as_list(trainer_config.callbacks), SeedEachEpoch()]
        has_progress_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
        if trainer_config.enable_progress_bar is not False and not has_progress_bar:
            # Lightning's default progress bar writes nothing to a redirected stream until training ends.
            callbacks.append(TQDMProgressBar(refresh_rate=PROGRESS_BAR_REFRESH_BATCHES))
        use_default_logger = trainer_config.logger in (None, True)
        options = {
            "precision": trainer_config.precision or defaults["precision"],
            "sync_batchnorm": trainer_config.sync_batchnorm and defaults["sync_batchnorm"],
            "plugins": [*_as_list(trainer_config.plugins), AtomicCheckpointIO()],
            "enable_checkpointing": False,
            "logger": False if use_default_logger else trainer_config.logger,
        }
        # Build a trainer without checkpointing first, so that an invalid option fails before a run directory exists.
        other_callbacks = [callback for callback in callbacks if not isinstance(callback, Checkpoint)]
        trainer = self.instantiate_trainer(**options, callbacks=other_callbacks)
        if self.command != "fit" or trainer_config.fast_dev_run:
            self.run_directory = None
            return trainer

        if self.run_directory is None:
            self.run_directory = self._find_or_create_run_directory()
        if use_default_logger:
            options["logger"] = TensorBoardLogger(self.run_directory.path, name="", version="", default_hp_metric=False)
        if trainer_config.enable_checkpointing is not False:
            options["enable_checkpointing"] = True
            callbacks.append(EpochCheckpoints(self.run_directory))
        return self.instantiate_trainer(**options, callbacks=callbacks)

    def _find_or_create_run_directory(self) -> RunDirectory:
        if self.checkpoint is not None:
            resumed_directory = RunDirectory.from_last_checkpoint(self.checkpoint.path)
            if resumed_directory is not None:
                return resumed_directory
        if not _is_rank_zero():
            return RunDirectory(self.versions_directory)  # a placeholder, because only rank 0 writes files
        run_directory = RunDirectory.create(self.versions_directory)
        write_atomic(run_directory.config_path, yaml.safe_dump(self.saved_config, sort_keys=False))
        return run_directory


def _build_datamodule(data_config: Any) -> ImageDataModule:
    """Instantiate only the `data` section of a config."""
    parser = LightningArgumentParser(exit_on_error=False)
    parser.add_subclass_arguments(ImageDataModule, "data")
    with _translate_config_errors():
        return parser.instantiate_classes(parser.parse_object({"data": data_config})).data


def _build_optimizer_and_scheduler(
    model: Classifier, optimizer_config: Any, scheduler_config: Any
) -> tuple[Optimizer | None, LRScheduler | None]:
    """Instantiate the `optimizer` and `lr_scheduler` sections. The scheduler is ignored without an optimizer."""
    if not optimizer_config:
        return None, None
    optimizer = model.build_optimizer(lambda parameters: instantiate_class(parameters, optimizer_config))
    scheduler = instantiate_class(optimizer, scheduler_config) if scheduler_config else None
    return optimizer, scheduler


@contextmanager
def _translate_config_errors() -> Iterator[None]:
    """Convert a constructor's rejection of a config value to a `UserError`.

    jsonargparse wraps the constructor's exception, whose message is the one that names the invalid argument.
    """
    try:
        yield
    except (ValueError, MisconfigurationException) as error:
        cause: BaseException = error
        while not isinstance(cause, UserError) and cause.__cause__ is not None:
            cause = cause.__cause__
        parameter = cause.parameter if isinstance(cause, UserError) else None
        raise UserError(str(cause), parameter=parameter) from error


def _is_rank_zero() -> bool:
    return rank_zero_only.rank == 0  # type: ignore[attr-defined]


def _as_list(value: Any) -> list[Any]:
    """Normalize a `Trainer` argument that is None, one object or a list."""
    if value is None:
        return []
    if isinstance(value, list):
        return value
    return [value]
