"""Stopping cleanly when a scheduler asks."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C, unless the program has a handler of its own."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    is_stopping = False

    def interrupt(_: int, frame: FrameType | None) -> None:
        nonlocal is_stopping
        if is_stopping:  # a second signal must not cut the clean-up short
            return
        is_stopping = True
        if callable(on_ctrl_c := signal.getsignal(signal.SIGINT)):
            on_ctrl_c(signal.SIGINT, frame)  # PySpark's handler cancels its jobs
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def on_signal(kind: signal.Signals, action: Callable[[], None]) -> Iterator[None]:
    """Run `action` on a signal, before the handler that was there."""
    before = signal.getsignal(kind)
    if not callable(before) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def handler(number: int, frame: FrameType | None) -> None:
        action()
        before(number, frame)

    signal.signal(kind, handler)
    try:
        yield
    finally:
        signal.signal(kind, before)
