"""Distribute a study's cells over worker processes."""

import logging
import multiprocessing
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool

from fer_kernels.errors import UserError
from fer_kernels.parallel import MAX_DATALOADER_WORKERS, get_cpu_count
from fer_kernels.study.schema import CellResult, FitOptions
from fer_kernels.study.spec import Cell
from fer_kernels.study.store import ResultStore
from fer_kernels.study.worker import WorkerSettings, initialize_worker, run_worker_task


def select_shard(cells: Sequence[Cell], shard: str) -> list[Cell]:
    """Select the cells of one shard. Cells with the same key count as one.

    Args:
        cells: All cells of a study.
        shard: "I/N", for the I-th of N shards, counting from 1.

    Returns:
        Every N-th distinct cell, starting at the I-th.

    Raises:
        UserError: If `shard` is invalid.
    """
    match = re.fullmatch(r"(\d+)/(\d+)", shard)
    if match is None or not 1 <= int(match[1]) <= int(match[2]):
        raise UserError(f"expected shard in the form I/N with 1 <= I <= N, got shard={shard!r}", parameter="shard")
    shard_number, shard_count = int(match[1]), int(match[2])
    distinct_cells = list({cell.key: cell for cell in cells}.values())
    return distinct_cells[shard_number - 1 :: shard_count]


def run_cells(
    cells: Sequence[Cell],
    store: ResultStore,
    *,
    data_root: str | None = None,
    jobs: int | None = None,
    on_result: Callable[[Cell, CellResult], None] | None = None,
) -> None:
    """Train cells in parallel worker processes and store each result. An unfinished cell resumes from its last epoch.

    Args:
        cells: The cells to train.
        store: The destination of checkpoints and results.
        data_root: Overrides `data.root` in every cell, without changing its key.
        jobs: The number of worker processes. The default is one per GPU, or one per CPU core if there is no GPU.
        on_result: Called in this process after each cell's result is stored.

    Raises:
        UserError: If `jobs` or a cell's config is invalid, or a worker process is killed.
    """
    if jobs is not None and jobs < 1:
        raise UserError(f"expected jobs >= 1, got jobs={jobs}", parameter="jobs")
    if not cells:
        return

    pool = _create_pool(len(cells), data_root, jobs)
    try:
        cells_by_future = {pool.submit(run_worker_task, cell, store): cell for cell in cells}
        for future in as_completed(cells_by_future):
            result = future.result()
            if on_result is not None:
                on_result(cells_by_future[future], result)
    except BaseException as error:
        pool.kill_workers()  # each cell has a checkpoint of its last epoch
        if isinstance(error, BrokenProcessPool):
            raise UserError(
                "a worker process was killed, possibly because it ran out of memory; reduce jobs and run again",
                parameter="jobs",
            ) from error
        raise
    finally:
        pool.shutdown()


def _create_pool(cell_count: int, data_root: str | None, jobs: int | None) -> ProcessPoolExecutor:
    # Imported here so that usage errors and dry runs do not wait for them.
    import torch
    from PIL import Image

    gpu_count = torch.cuda.device_count()
    worker_count = min(jobs or gpu_count or get_cpu_count(), cell_count)
    machine_options: FitOptions = []
    if data_root:
        machine_options.append(("data.root", data_root))
    if gpu_count:
        machine_options.append(("data.num_workers", min(MAX_DATALOADER_WORKERS, get_cpu_count() // worker_count)))
    settings = WorkerSettings(
        gpu_count=gpu_count,
        machine_options=machine_options,
        max_image_pixels=Image.MAX_IMAGE_PIXELS,
        log_level=logging.getLogger("fer_kernels").getEffectiveLevel(),
    )
    context = multiprocessing.get_context("spawn")
    worker_counter = context.Value("i", 0)
    return ProcessPoolExecutor(worker_count, context, initialize_worker, (settings, worker_counter))
