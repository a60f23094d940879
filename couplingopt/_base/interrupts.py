"""Keeping Ctrl-C from SCS, which takes it for itself.

While SCS runs, its own handler is in place. At best it then stops and prints a
failure; while it sets up or finishes, it drops the signal altogether.
"""

import io
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout

_POLL_SECONDS = 0.05


def keeping_ctrl_c(solve: Callable[[], object]) -> None:
    """Call ``solve``. On Ctrl-C, stop it quietly and let Python have the signal."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(
        handler
    ):
        solve()
        return
    pressed: list[object] = []
    printed = io.StringIO()
    try:
        with redirect_stdout(printed):
            if sys.platform == "linux":
                signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
                _in_watched_thread(solve, pressed)
            else:
                solve()
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed or "interrupted" in printed.getvalue():
            signal.raise_signal(signal.SIGINT)
        elif printed.getvalue():  # not ours to hide
            print(printed.getvalue(), end="")


if sys.platform == "linux":

    def _in_watched_thread(solve: Callable[[], object], pressed: list[object]) -> None:
        """Await the signal in the main thread, which gets it before any handler."""
        main, awaited = threading.get_ident(), {signal.SIGINT, signal.SIGURG}
        with ThreadPoolExecutor(1) as pool:
            worker = pool.submit(threading.get_ident).result()
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
            try:
                task = pool.submit(solve)
                # A signal that is otherwise ignored ends the wait.
                task.add_done_callback(
                    lambda _: signal.pthread_kill(main, signal.SIGURG)
                )
                while not task.done():
                    if pressed:
                        signal.pthread_kill(worker, signal.SIGINT)
                    heard = signal.sigtimedwait(awaited, _POLL_SECONDS)
                    if heard and heard.si_signo == signal.SIGINT:
                        pressed.append(True)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if not pressed:
            task.result()
