"""How fast and how much a language model may be asked, shared by the threads that ask it."""

import threading
import time
from typing import Any

from labelwright.core.row_sources import SourceSettings
from labelwright.sources.rows.prompts import Question
from labelwright.store.replies import Spending

_PRICED_TOKENS = 1_000_000
# A token is at least a byte. These allow for the server's own wrapping, and for an image.
_WRAPPING_TOKENS, _IMAGE_TOKENS = 64, 4_000


class Budget:
    """Each request's highest cost is set aside before it is sent, so the cap is never passed."""

    def __init__(self, settings: SourceSettings, spent: Spending) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._committed = spent
        self._unsaved = Spending()
        self._next_turn = 0.0
        self.advice = ""

    def turn(self, delay: float) -> float:
        """How long to wait before the next request, which is at least `delay`."""
        rate = self._settings.requests_per_minute
        with self._lock:
            now = time.monotonic()
            start = max(now + delay, self._next_turn)
            if rate:
                self._next_turn = start + 60 / rate
            return start - now

    def pause(self, seconds: float) -> None:
        """The server has asked for a rest, which holds for every thread."""
        with self._lock:
            self._next_turn = max(self._next_turn, time.monotonic() + seconds)

    def reserve(self, question: Question) -> float | None:
        """The most that it can cost, or None if that would pass a cap."""
        settings = self._settings
        tokens = len(question.text.encode()) + _WRAPPING_TOKENS
        most = self._cost(tokens + _IMAGE_TOKENS * bool(question.picture), settings.max_tokens)
        with self._lock:
            after = self._committed + Spending(1, most)
            for name, used in (("max_requests", after.requests), ("max_spend", after.cost)):
                if (cap := getattr(settings, name)) is not None and used > cap:
                    self.advice = f"its `{name}` of {cap:g} is reached. Raise it to go on"
                    return None
            self._committed = after
        return most

    def settle(self, most: float, *, charged: bool, usage: Any = None) -> None:
        """Where the server does not count the tokens, the highest cost stands."""
        counts = usage if isinstance(usage, dict) else {}
        asked, answered = counts.get("prompt_tokens"), counts.get("completion_tokens")
        cost = most if charged else 0
        if isinstance(asked, int) and isinstance(answered, int) and asked > 0 and answered >= 0:
            cost = self._cost(asked, answered)
        with self._lock:
            self._committed += Spending(charged - 1, cost - most)
            self._unsaved += Spending(int(charged), cost)

    def take_unsaved(self) -> Spending:
        with self._lock:
            unsaved, self._unsaved = self._unsaved, Spending()
        return unsaved

    def _cost(self, asked: int, answered: int) -> float:
        prices = self._settings.input_price or 0, self._settings.output_price or 0
        return (asked * prices[0] + answered * prices[1]) / _PRICED_TOKENS
