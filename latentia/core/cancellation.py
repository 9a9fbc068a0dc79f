"""Ctrl-C reaches only the main thread. A long task in another checks here, between kernel calls."""

import threading

_local = threading.local()


def stop_on(event: threading.Event) -> None:
    _local.event = event


def check_interrupt() -> None:
    event = getattr(_local, "event", None)
    if event is not None and event.is_set():
        raise KeyboardInterrupt
