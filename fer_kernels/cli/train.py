"""The `fer-kernels fit`, `validate` and `test` commands."""

from collections.abc import Sequence

from fer_kernels.models import Network
from fer_kernels.training.checkpoints import LoadedCheckpoint
from fer_kernels.training.cli import TrainingCLI
from fer_kernels.training.export import export_model
from fer_kernels.training.fit import fit_model
from fer_kernels.training.process import configure_training_process, suppress_lightning_messages
from fer_kernels.training.run_directory import RunDirectory


def run_command(subcommand: str, args: Sequence[str]) -> int:
    """Run `fit`, `validate` or `test`.

    Args:
        subcommand: The name of the command.
        args: The command-line arguments that follow it.

    Returns:
        The exit status.
    """
    suppress_lightning_messages()
    cli = TrainingCLI(subcommand, args)
    if subcommand == "fit":
        _fit_and_export(cli)
    elif subcommand == "validate":
        cli.trainer.validate(cli.model, datamodule=cli.datamodule)
    else:
        cli.trainer.test(cli.model, datamodule=cli.datamodule)
    return 0


def _fit_and_export(cli: TrainingCLI) -> None:
    """Train, then export the best checkpoint to the run directory."""
    # `TrainingCLI` has already built the crop cache, so the allocator does not retain the memory of decoded images.
    configure_training_process()
    fit_model(cli)
    run_directory, trainer = cli.run_directory, cli.trainer
    if run_directory is None or not trainer.checkpoint_callbacks:
        return
    if not trainer.strategy.broadcast(run_directory.get_checkpoint_path("best").exists()):
        _save_final_weights_as_best(cli, run_directory)
    try:
        if trainer.is_global_zero:
            _export_best_checkpoint(cli.model.network, run_directory)
    finally:
        # Gloo can abort another rank while it exits, and Lightning then kills rank 0. The barrier keeps every rank
        # alive until the export is complete.
        trainer.strategy.barrier()


def _save_final_weights_as_best(cli: TrainingCLI, run_directory: RunDirectory) -> None:
    """Write the best checkpoint of a run that stopped before its first validation."""
    if cli.trainer.limit_val_batches:
        cli.trainer.validate(cli.model, datamodule=cli.datamodule, verbose=False)
    if cli.trainer.is_global_zero:
        path = run_directory.get_checkpoint_path("best")
        LoadedCheckpoint(path, cli.model.info, cli.model.network.state_dict(), resumable=False).save_weights(path)


def _export_best_checkpoint(network: Network, run_directory: RunDirectory) -> None:
    checkpoint = LoadedCheckpoint.open(run_directory.get_checkpoint_path("best"))
    checkpoint.restore(network)
    export_model(network, checkpoint.info, run_directory.model_path)
    scores = checkpoint.info.scores
    summary = f"validation accuracy {scores['accuracy']:.2%}" if scores else "never validated"
    print(f"Wrote {run_directory.model_path} ({summary}).")
