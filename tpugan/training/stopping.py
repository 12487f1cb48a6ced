"""Reasons to stop before the last step: a signal, or the time limit."""

import math
import signal
import threading
import time
from types import FrameType
from typing import Any

# SIGHUP comes when the connection to a rented machine drops.
_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class StopRequests:
    """Inside a `with` block, the first Ctrl-C, SIGTERM or SIGHUP only asks to stop. A second Ctrl-C does not wait."""

    def __init__(self, minutes: float | None) -> None:
        self.signal: signal.Signals | None = None
        self._deadline = math.inf if minutes is None else time.monotonic() + 60 * minutes
        self._handlers: dict[signal.Signals, Any] = {}

    def __enter__(self) -> "StopRequests":
        if threading.current_thread() is threading.main_thread():
            self._handlers = {
                number: signal.signal(number, self._on_signal)
                for number in _SIGNALS
                if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN  # As under nohup.
            }
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def seconds_left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self.signal is not None and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = signal.Signals(number)
