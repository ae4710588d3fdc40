import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fer_kernels import parallel
from fer_kernels.parallel import ordered_map

DEADLOCK_TIMEOUT_SECONDS = 60


def test_ordered_map_preserves_order_when_calls_finish_out_of_order():
    third_call_started = threading.Event()

    def double(item):
        if item == 0:  # blocks one thread until the other has finished item 1
            assert third_call_started.wait(DEADLOCK_TIMEOUT_SECONDS)
        elif item == 2:
            third_call_started.set()
        return 2 * item

    assert list(ordered_map(double, range(5), threads=2)) == [0, 2, 4, 6, 8]


@pytest.mark.parametrize(("threads", "prefetch_factor", "expected_count"), [(1, 2, 1), (2, 1, 2), (3, 2, 6)])
def test_ordered_map_bounds_items_in_flight(threads, prefetch_factor, expected_count):
    items = iter(range(100))
    results = ordered_map(str, items, threads, prefetch_factor)
    next(results)
    results.close()
    assert next(items) == expected_count


@pytest.mark.parametrize("trigger", ["close", "function error", "input error"])
def test_ordered_map_cancels_queued_calls(monkeypatch, trigger):
    shutdown_started = threading.Event()
    started_items = []

    class ReleasingExecutor(ThreadPoolExecutor):
        """Unblocks the running calls only after `shutdown` has had the opportunity to cancel the queued ones."""

        def shutdown(self, wait=True, *, cancel_futures=False):
            super().shutdown(wait=False, cancel_futures=cancel_futures)
            shutdown_started.set()
            super().shutdown(wait)

    def process_item(item):
        started_items.append(item)
        if item > 0:
            assert shutdown_started.wait(DEADLOCK_TIMEOUT_SECONDS)
        elif trigger == "function error":
            raise ValueError(trigger)

    def generate_items():
        for item in itertools.count():
            if item == 6 and trigger == "input error":
                raise ValueError(trigger)
            yield item

    monkeypatch.setattr(parallel, "ThreadPoolExecutor", ReleasingExecutor)
    results = ordered_map(process_item, generate_items(), threads=2, prefetch_factor=4)
    if trigger == "close":
        next(results)
        results.close()
    else:
        with pytest.raises(ValueError, match=trigger):
            next(results)
    assert shutdown_started.is_set()
    assert set(started_items) <= {0, 1, 2}  # item 0, and one blocked item per thread
