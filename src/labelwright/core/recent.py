"""Keep what is costly to learn of a file, such as its hash or an open decoder, until it changes."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from labelwright.core import storage

Value = TypeVar("Value")


@dataclass
class _Slot(Generic[Value]):
    stamp: storage.Stamp
    value: Value | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class RecentFiles(Generic[Value]):
    """A thread-safe cache of `make(file)` for the `most` recently used files.

    Threads that ask for one file wait for one call of `make`.
    """

    def __init__(self, make: Callable[[Path], Value], most: int) -> None:
        self._make, self._most = make, most
        self._lock = threading.Lock()
        self._slots: OrderedDict[Path, _Slot[Value]] = OrderedDict()
        self._inherited: list[object] = []
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)

    def get(self, file: Path) -> Value:
        """The file's value, made again if the file has changed."""
        stamp = storage.stamp(file)
        with self._lock:
            slot = self._slots.get(file)
            if slot is None or slot.stamp != stamp:
                slot = self._slots[file] = _Slot(stamp)
            self._slots.move_to_end(file)
            if len(self._slots) > self._most:
                self._slots.popitem(last=False)
        with slot.lock:
            if slot.value is None:
                slot.value = self._make(file)
            return slot.value

    def _start_afresh(self) -> None:
        # A forked data loader shares its parent's file positions, and closing a decoder would
        # wait for threads that the child lacks. So what it inherits is neither used nor freed.
        self._inherited.append(self._slots)
        self._lock, self._slots = threading.Lock(), OrderedDict()
