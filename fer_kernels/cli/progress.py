"""Show the progress of `fer-kernels predict` on stderr."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

BAR_DELAY_SECONDS = 1  # a shorter run shows no progress bar
MIN_LINE_INTERVAL_SECONDS = 10
LINE_INTERVAL_FRACTION = 0.25  # of the elapsed time, so a run of ten hours prints fewer than 40 lines

# Takes the number of finished files, and the frame index if a video is being processed.
ProgressCallback = Callable[[int, int | None], None]


class ProgressLog:
    """Prints progress as lines at increasing intervals, for a stderr that is not a terminal.

    Args:
        file_count: The number of files to process.
        clock: Returns the time in seconds.
    """

    def __init__(self, file_count: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._file_count = file_count
        self._clock = clock
        self._start_time = clock()
        self._next_line_s: float = MIN_LINE_INTERVAL_SECONDS

    def update_progress(self, finished_count: int, frame_index: int | None) -> None:
        """Print a line if one is due."""
        elapsed_s = self._clock() - self._start_time
        if elapsed_s < self._next_line_s:
            return
        self._next_line_s = elapsed_s + max(MIN_LINE_INTERVAL_SECONDS, LINE_INTERVAL_FRACTION * elapsed_s)
        frame_text = "" if frame_index is None else f", frame {frame_index}"
        elapsed = timedelta(seconds=round(elapsed_s))
        print(f"Progress: {finished_count}/{self._file_count} files{frame_text}, {elapsed} elapsed", file=sys.stderr)


@contextmanager
def show_progress(file_count: int, enabled: bool) -> Iterator[ProgressCallback]:
    """Provide a callback that draws a progress bar on a terminal, and otherwise prints occasional lines."""
    if not enabled:
        yield lambda _finished_count, _frame_index: None
    elif sys.stderr.isatty():
        with _show_progress_bar(file_count) as update_progress:
            yield update_progress
    else:
        yield ProgressLog(file_count).update_progress


@contextmanager
def _show_progress_bar(file_count: int) -> Iterator[ProgressCallback]:
    from tqdm import tqdm

    class ProgressBar(tqdm):
        """A subclass, so that setting its lock does not affect other progress bars."""

    # tqdm's default multiprocessing lock would start a resource tracker process.
    ProgressBar.set_lock(threading.RLock())
    with ProgressBar(total=file_count, unit=" files", delay=BAR_DELAY_SECONDS, leave=False, miniters=0) as bar:

        def update_progress(finished_count: int, frame_index: int | None) -> None:
            bar.set_postfix_str("" if frame_index is None else f"frame {frame_index}", refresh=False)
            bar.update(finished_count - bar.n)  # redraws at tqdm's rate limit

        yield update_progress
