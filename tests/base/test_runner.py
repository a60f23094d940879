"""The runner's threads give way to Ctrl-C."""

import threading
import time

import pytest

from couplingopt._base.runner import for_each_block, interruptibly


def test_an_interrupt_abandons_the_blocks_not_yet_begun():
    begun, release = [], threading.Event()

    def work(start, stop):
        begun.append(start)
        if start == 0:
            raise KeyboardInterrupt
        release.wait(60)

    with pytest.raises(KeyboardInterrupt):
        for_each_block(work, 1000, 1, n_threads=2)
    release.set()
    assert len(begun) <= 3


def test_a_compiled_call_is_told_to_stop(press_ctrl_c):
    flags = []

    def deaf(stop):
        flags.append(stop)
        press_ctrl_c(0)
        deadline = time.monotonic() + 30
        while not stop[0] and time.monotonic() < deadline:
            time.sleep(0.001)

    with pytest.raises(KeyboardInterrupt):
        interruptibly(deaf)
    assert flags[0][0]
