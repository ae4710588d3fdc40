"""Define and validate the command-line options. This module has no slow imports, so usage errors appear quickly."""

import argparse
from pathlib import Path
from typing import NoReturn

from fer_kernels import resources
from fer_kernels.errors import UserError

# The commands whose options are parsed by the Lightning CLI, with their summaries.
LIGHTNING_COMMANDS = {
    "fit": "train a model",
    "validate": "compute a checkpoint's metrics on the validation split",
    "test": "compute a checkpoint's metrics on the test split",
}
# The commands that load a training config, and the prefixes of the options that they forward to the Lightning CLI.
CONFIG_COMMANDS = ("prepare", "evaluate")
FORWARDED_OPTION_PREFIXES = (
    "--data",
    "--name",
    "--trainer",
    "--model",
    "--optimizer",
    "--lr_scheduler",
    "--seed",
    "--print_config",
)
MODEL_HELP = "name of a bundled model (ferplus, fer2013) or path of an .onnx file"
CONFIG_EPILOG = "Options such as --data.root DIR override values in the config, as they do for `fit`."


class _ArgumentParser(argparse.ArgumentParser):
    """Raises `UserError` for invalid arguments, so that they are reported on one line like other errors."""

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see `{self.prog} --help`)")


class _VersionAction(argparse.Action):
    """Like argparse's "version" action, but imports `importlib.metadata` only when the option is used."""

    def __call__(self, parser: argparse.ArgumentParser, *_args: object, **_kwargs: object) -> NoReturn:
        from importlib.metadata import version

        print(parser.prog, version("fer-kernels"))
        parser.exit()


def parse_arguments(args: list[str]) -> argparse.Namespace:
    """Parse and validate the arguments of any command that is not in `LIGHTNING_COMMANDS`.

    Args:
        args: The command-line arguments, without the program name.

    Returns:
        The options. For `prepare` and `evaluate`, `lightning_args` contains the arguments for the Lightning CLI.

    Raises:
        UserError: If an argument is invalid, or names a model, checkpoint or config that does not exist.
        SystemExit: After printing the output of `--help` or `--version`.
    """
    options, extra_args = _build_parser().parse_known_args(args)
    unknown_args = extra_args
    if options.command in CONFIG_COMMANDS:
        options.lightning_args = _build_lightning_args(options.config, extra_args)
        extra_options = [arg for arg in extra_args if arg.startswith("--")]
        unknown_args = [option for option in extra_options if not option.startswith(FORWARDED_OPTION_PREFIXES)]
    if unknown_args:
        raise UserError(
            f"unrecognized arguments: {' '.join(unknown_args)} (see `fer-kernels {options.command} --help`)"
        )
    if options.command == "evaluate":
        resources.resolve_path("model", options.model, resources.list_models())
    if options.command == "export":
        _validate_export_paths(options.checkpoint, options.output, options.overwrite)
    return options


def _build_lightning_args(config_names: list[str], extra_args: list[str]) -> list[str]:
    """Resolve the config names to paths, and check that a config or `--data` selects a dataset."""
    config_paths = [resources.resolve_path("config", name, resources.list_configs()) for name in config_names]
    has_data_option = any(arg.startswith("--data") and not arg.startswith("--data.") for arg in extra_args)
    if not config_paths and not has_data_option:
        raise UserError(resources.format_missing_config_message())
    return [*(f"--config={path}" for path in config_paths), *extra_args]


def _validate_export_paths(checkpoint_name: str, output_path: Path, overwrite: bool) -> None:
    checkpoint_path = resources.resolve_path("checkpoint", checkpoint_name, resources.list_models(".ckpt"))
    if output_path.suffix not in (".onnx", ".ckpt"):
        raise UserError(f"--output must end in .onnx, or in .ckpt for a weights-only checkpoint, got {output_path}")
    if not output_path.exists():
        return
    if output_path.samefile(checkpoint_path):
        raise UserError(f"--output {output_path} is the input checkpoint; choose another path")
    if not overwrite:
        raise UserError(f"--output {output_path} already exists; choose another path or pass --overwrite")


def _build_parser() -> argparse.ArgumentParser:
    parser = _ArgumentParser(prog="fer-kernels", description="Facial expression recognition with kernel layers.")
    parser.add_argument(
        "--version", action=_VersionAction, nargs=0, default=argparse.SUPPRESS, help="show the version and exit"
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        epilog = CONFIG_EPILOG if name in CONFIG_COMMANDS else None
        return subparsers.add_parser(name, help=summary, description=summary, epilog=epilog, allow_abbrev=False)

    _add_predict_arguments(add_command("predict", "detect faces in images and videos and classify their expressions"))
    _add_demo_arguments(add_command("demo", "serve the web demo and its HTTP API"))
    for name, summary in LIGHTNING_COMMANDS.items():
        add_command(name, summary)
    _add_prepare_arguments(add_command("prepare", "build the crop cache, print class counts and write a contact sheet"))
    _add_evaluate_arguments(add_command("evaluate", "evaluate a model on a dataset and write JSON and HTML reports"))
    _add_export_arguments(add_command("export", "convert a checkpoint to an ONNX model or a weights-only checkpoint"))
    _add_study_arguments(add_command("study", "run a grid of training runs or report its results"))
    return parser


def _add_predict_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="image, video, or directory to search recursively")
    parser.add_argument("--sample", action="store_true", help="use the bundled sample photo as an input")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help=".csv or .jsonl file to write (default: print a table)"
    )
    parser.add_argument("--model", default=resources.DEFAULT_MODEL, help=f"{MODEL_HELP} (default: %(default)s)")
    parser.add_argument("--cropped", action="store_true", help="skip detection and classify each image as one face")
    parser.add_argument(
        "--min-face",
        type=float,
        metavar="PIXELS",
        help="minimum face size to detect (default: 1/40 of the image's shorter side, at least 24)",
    )
    parser.add_argument(
        "--max-megapixels",
        type=float,
        default=250,
        metavar="N",
        help="reject images larger than N megapixels (default: %(default)s)",
    )
    parser.add_argument(
        "--annotate", type=Path, metavar="DIR", help="write copies of the inputs with boxes and labels to DIR"
    )
    parser.add_argument("--no-smooth", action="store_true", help="do not smooth probabilities across video frames")
    output_mode = parser.add_mutually_exclusive_group()
    output_mode.add_argument("--resume", action="store_true", help="resume an interrupted run from its output file")
    output_mode.add_argument("--overwrite", action="store_true", help="overwrite existing output files")


def _add_demo_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", help=f"{MODEL_HELP} to select initially (default: {resources.DEFAULT_MODEL})")
    parser.add_argument("--host", default="127.0.0.1", help="address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=7860, help="TCP port to listen on (default: %(default)s)")
    parser.add_argument(
        "--max-upload-mb",
        type=float,
        default=500,
        metavar="N",
        help="reject uploads larger than N megabytes (default: %(default)s)",
    )
    parser.add_argument(
        "--expire-minutes",
        type=float,
        default=30,
        metavar="N",
        help="delete uploads and results after N minutes (default: %(default)s)",
    )
    parser.add_argument("--certificate", type=Path, metavar="FILE", help="TLS certificate for HTTPS; requires --key")
    parser.add_argument("--key", type=Path, metavar="FILE", help="private key of the TLS certificate")
    parser.add_argument(
        "--user", metavar="NAME", help="require a login with this user name and the password in FER_KERNELS_PASSWORD"
    )


def _add_config_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c",
        "--config",
        action="append",
        default=[],
        help="name of a bundled config or path of a YAML file; repeatable",
    )


def _add_prepare_arguments(parser: argparse.ArgumentParser) -> None:
    _add_config_argument(parser)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="output directory (default: runs/<name>/prepared)"
    )


def _add_evaluate_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    _add_config_argument(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="directory for report.json and report.html"
    )
    parser.add_argument(
        "--split", choices=["val", "test"], default="test", help="dataset split to evaluate (default: %(default)s)"
    )
    parser.add_argument("--overwrite", action="store_true", help="overwrite an existing report")


def _add_export_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="name of a bundled model or path of a .ckpt file")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="FILE",
        help=".onnx file to write, or .ckpt for a weights-only checkpoint",
    )
    parser.add_argument(
        "--allow",
        nargs="+",
        default=[],
        metavar="CLASS",
        help="import paths of custom classes that the checkpoint is allowed to load",
    )
    parser.add_argument("--half", action="store_true", help="store the weights as float16, which halves the file size")
    parser.add_argument("--overwrite", action="store_true", help="overwrite an existing output file")


def _add_study_arguments(parser: argparse.ArgumentParser) -> None:
    subparsers = parser.add_subparsers(dest="subcommand", required=True, metavar="SUBCOMMAND")

    run_parser = subparsers.add_parser("run", help="train the grid cells that have no result yet")
    run_parser.add_argument("spec", metavar="SPEC", help="name of a bundled study or path of a YAML file")
    run_parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="results directory")
    run_parser.add_argument("--data.root", dest="root", metavar="DIR", help="directory that contains the datasets")
    run_parser.add_argument("--dry-run", action="store_true", help="list the grid cells without training")
    run_parser.add_argument(
        "--shard", default="1/1", metavar="I/N", help="split the grid into N shards and run shard I (default: 1/1)"
    )
    run_parser.add_argument(
        "--jobs",
        type=int,
        metavar="N",
        help="number of parallel training processes (default: one per GPU, or one per CPU core without a GPU)",
    )

    report_parser = subparsers.add_parser("report", help="write tables and plots from a study's results")
    report_parser.add_argument("results_directory", type=Path, metavar="DIR", help="results directory of `study run`")
