"""The `fer-kernels export` command."""

from argparse import Namespace

from fer_kernels.training.checkpoints import LoadedCheckpoint
from fer_kernels.training.export import export_model
from fer_kernels.training.network_factory import build_network


def run_command(options: Namespace) -> int:
    """Write an ONNX model file, or a weights-only checkpoint if the output's suffix is `.ckpt`.

    Args:
        options: The parsed options `checkpoint`, `output`, `allow` and `half`.

    Returns:
        The exit status.
    """
    checkpoint = LoadedCheckpoint.open(options.checkpoint)
    if options.output.suffix == ".ckpt":
        checkpoint.save_weights(options.output, options.half)
    else:
        export_model(build_network(checkpoint, options.allow), checkpoint.info, options.output, options.half)
    if checkpoint.info.scores:
        print(f"Wrote {options.output}.")
    else:
        print(f"Wrote {options.output}, uncalibrated: the checkpoint was never validated.")
    return 0
