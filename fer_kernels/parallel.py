"""Thread-pool versions of `map`.

Threads are sufficient because the image decoders and ONNX Runtime release the GIL.
"""

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

# Upper bound on the default number of DataLoader workers for one GPU training process.
MAX_DATALOADER_WORKERS = 8


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use."""
    return os.process_cpu_count() or 1


def ordered_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None, prefetch_factor: int = 2
) -> Iterator[Result]:
    """Apply a function to a stream of items on a private thread pool, with bounded memory.

    If the consumer closes the iterator or an exception is raised, queued calls are canceled and running calls are
    awaited.

    Args:
        function: The function to apply.
        items: The inputs, which are read lazily on the consumer's thread.
        threads: The number of threads. None means one per CPU. With 1, `function` runs on the consumer's thread.
        prefetch_factor: The maximum number of items in flight per thread.

    Yields:
        The results, in input order.
    """
    thread_count = threads or get_cpu_count()
    if thread_count == 1:
        yield from map(function, items)
        return
    max_in_flight = prefetch_factor * thread_count
    executor = ThreadPoolExecutor(thread_count)
    try:
        # `buffersize` excludes the item whose result is being awaited.
        yield from executor.map(function, items, buffersize=max_in_flight - 1)
    finally:
        executor.shutdown(cancel_futures=True)


@functools.cache
def _get_shared_executor(process_id: int) -> ThreadPoolExecutor:
    """Return a pool cached by `process_id`, because a forked process inherits none of its parent's threads."""
    return ThreadPoolExecutor(get_cpu_count())


def parallel_map[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Apply a function to a few items on a shared thread pool, to reduce the latency of a single request.

    Args:
        function: The function to apply.
        items: The inputs, which are all read and submitted at once.

    Returns:
        An iterator over the results, in input order.
    """
    items = list(items)
    if len(items) == 1 or get_cpu_count() == 1:
        return map(function, items)
    return _get_shared_executor(os.getpid()).map(function, items)
