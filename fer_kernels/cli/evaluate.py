"""`fer-kernels evaluate`: evaluate a model on a dataset split and write a report."""

from argparse import Namespace

from fer_kernels.evaluation.report import HTML_FILENAME, JSON_FILENAME, evaluate_model
from fer_kernels.training.cli import TrainingCLI
from fer_kernels.training.process import suppress_lightning_messages


def run_command(options: Namespace) -> int:
    """Write the report and print its accuracy.

    Args:
        options: The parsed command line.

    Returns:
        The exit status.
    """
    suppress_lightning_messages()
    datamodule = TrainingCLI("evaluate", options.lightning_args).datamodule
    report = evaluate_model(options.model, datamodule, options.split, options.output, options.overwrite)
    low, high = report["interval"]
    print(
        f"Accuracy {report['accuracy']:.2%} ({low:.2%} to {high:.2%}) on {report['samples']} {options.split} samples."
    )
    deduplicated = report["without_copies"]
    if 0 < deduplicated["samples"] < report["samples"]:
        print(
            f"Without duplicates of training images: {deduplicated['accuracy']:.2%} "
            f"on {deduplicated['samples']} samples."
        )
    print(f"Wrote {options.output / JSON_FILENAME} and {options.output / HTML_FILENAME}.")
    return 0
