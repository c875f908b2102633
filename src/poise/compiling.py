"""Notices when Numba compiles, which it does only for what is not yet in its cache."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from numba.core import event

from poise.words import tell


@cache
def announce_compiling() -> None:
    """Say so, once in a process."""
    tell("Compiling what this command needs, for up to half a minute. It is kept for next time.")


class _Watch(event.Listener):
    def __init__(self, announce: Callable[[], object] | None) -> None:
        self._announce = announce
        self._depth = 0
        self.seconds = 0.0

    def on_start(self, event: Any) -> None:
        if self._announce:
            self._announce()
            self._announce = None
        if not self._depth:
            self._began = time.perf_counter()
        self._depth += 1

    def on_end(self, event: Any) -> None:
        self._depth -= 1
        if self._depth == 0:
            self.seconds += time.perf_counter() - self._began


@contextmanager
def watch_compiling(announce: Callable[[], object] | None = None) -> Iterator[_Watch]:
    """Call `announce` when compiling first begins, and add up its `seconds`."""
    watch = _Watch(announce)
    with event.install_listener("numba:compile", watch):
        yield watch
