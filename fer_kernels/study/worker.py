"""The entry points of a study's worker processes.

The parent process imports this module too, so torch and Lightning are imported inside the functions.
"""

import logging
import multiprocessing
import os
import shutil
import signal
import threading
from dataclasses import dataclass
from multiprocessing.sharedctypes import Synchronized

from fer_kernels.errors import UserError
from fer_kernels.study.schema import CellResult, FitOptions
from fer_kernels.study.spec import Cell
from fer_kernels.study.store import ResultStore

LIGHTNING_LOGGERS = ("lightning", "lightning.pytorch", "lightning.fabric")
# The only parameter of `fit` that a study's caller passes directly. All others are set in the spec.
DATA_ROOT_PARAMETERS = ("root", "data.root")

_machine_options: FitOptions = []  # set once per worker process by `initialize_worker`


@dataclass(frozen=True)
class WorkerSettings:
    """The parent's settings. A spawned process starts with the defaults of every library.

    Attributes:
        gpu_count: The number of GPUs, which are assigned to the workers round-robin.
        machine_options: Options of `fit` that depend on the machine, and are not part of a cell's key.
        max_image_pixels: The value for Pillow's `Image.MAX_IMAGE_PIXELS`.
        log_level: The level of the `fer_kernels` logger.
    """

    gpu_count: int
    machine_options: FitOptions
    max_image_pixels: int | None
    log_level: int


def initialize_worker(settings: WorkerSettings, worker_counter: Synchronized[int]) -> None:
    """Configure a new worker process. This changes process-wide settings.

    Args:
        settings: The parent's settings.
        worker_counter: The number of workers started so far, shared between the processes.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C and kills the workers
    threading.Thread(target=_exit_with_parent, daemon=True).start()

    import lightning  # noqa: F401 (the import resets the levels of its loggers, so it must precede `setLevel`)
    import torch
    from PIL import Image

    from fer_kernels.training.process import configure_training_process

    configure_training_process()
    torch.set_num_threads(1)  # so that a result does not depend on the number of cores
    Image.MAX_IMAGE_PIXELS = settings.max_image_pixels
    for name in LIGHTNING_LOGGERS:
        logging.getLogger(name).setLevel(logging.WARNING)
    package_logger = logging.getLogger("fer_kernels")
    package_logger.setLevel(settings.log_level)
    package_logger.addHandler(logging.StreamHandler())
    package_logger.propagate = False
    # Otherwise Lightning treats each cell as the entire SLURM job, and requeues the job.
    os.environ["SLURM_JOB_NAME"] = "interactive"

    with worker_counter.get_lock():
        worker_index = worker_counter.value
        worker_counter.value += 1
    devices = [worker_index % settings.gpu_count] if settings.gpu_count else 1
    _machine_options.extend([*settings.machine_options, ("trainer.devices", devices)])


def run_worker_task(cell: Cell, store: ResultStore) -> CellResult:
    """Train a cell, store its result and delete its checkpoints.

    Args:
        cell: The cell to train.
        store: The destination of the checkpoints and the result.

    Returns:
        The stored result.

    Raises:
        UserError: If the cell's config or data is invalid. The message starts with the cell's coordinates.
    """
    from fer_kernels.study.trial import run_cell

    work_directory = store.get_work_directory(cell.key)
    try:
        result = run_cell(cell, work_directory, _machine_options)
    except UserError as error:
        parameter = error.parameter if error.parameter in DATA_ROOT_PARAMETERS else None
        raise UserError(f"{cell}: {error}", parameter=parameter) from None
    store.write_result(cell.key, result)
    shutil.rmtree(work_directory, ignore_errors=True)  # another shard's consolidation may be deleting it too
    return result


def _exit_with_parent() -> None:
    """Exit this process when the parent exits, even if the parent was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
