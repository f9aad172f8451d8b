"""Gives processes only a sliver of the time, as an overloaded host or a tight CPU quota does."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from harness.process import Process

SLICE_S = 0.01


@contextmanager
def starving(processes: Sequence[Process], pause_s: float) -> Iterator[None]:
    ending = threading.Event()

    def ration() -> None:
        while not ending.is_set():
            for process in processes:
                process.begin_to_freeze()
            ending.wait(pause_s)
            for process in processes:
                process.thaw()
            time.sleep(SLICE_S)

    thread = threading.Thread(target=ration, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ending.set()
        thread.join()
