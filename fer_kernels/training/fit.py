"""Run the training loop of a `TrainingCLI`."""

import signal

from lightning.pytorch.utilities.exceptions import SIGTERMException

from fer_kernels.training.cli import TrainingCLI

SIGTERM_EXIT_STATUS = 128 + signal.SIGTERM


def fit_model(cli: TrainingCLI) -> None:
    """Fit the model, resuming from `cli.checkpoint` if there is one.

    Args:
        cli: A `TrainingCLI` for the `fit` command.

    Raises:
        DivergedError: If the training loss becomes NaN or infinite.
        SystemExit: With `SIGTERM_EXIT_STATUS`, if the process receives SIGTERM.
    """
    checkpoint_path = None if cli.checkpoint is None else cli.checkpoint.path
    try:
        cli.trainer.fit(cli.model, datamodule=cli.datamodule, ckpt_path=checkpoint_path)
    except SIGTERMException:  # Lightning would exit with status 0, as if training had completed
        raise SystemExit(SIGTERM_EXIT_STATUS) from None
