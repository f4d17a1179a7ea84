"""Hold a language model to its rate limit and its spending cap."""

import threading
import time
from typing import Any

from labelwright.core.row_sources import SourceSettings
from labelwright.sources.rows.prompts import Question
from labelwright.store.replies import Spending

_PRICED_TOKENS = 1_000_000
# A token is at least a byte. These allow for the server's own wrapping, and for an image.
_WRAPPING_TOKENS, _IMAGE_TOKENS = 64, 4_000
# Some servers bill reasoning beyond the token limit. The next reply may be this many times dearer.
_HEADROOM = 2


class Budget:
    """The rate limit and spending cap of one language model, shared by its threads.

    Each request's highest cost is set aside before it is sent, so that the cap holds.
    """

    def __init__(self, settings: SourceSettings, spent: Spending) -> None:
        self._settings = settings
        self._lock = threading.Condition()
        self._committed = spent
        self._unsaved = Spending()
        self._next_turn = 0.0
        self._in_flight = 0
        self._least_reserve = spent.cost / max(spent.requests, 1)
        self._overbills = False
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
        """Make every thread wait, as the server has asked."""
        with self._lock:
            self._next_turn = max(self._next_turn, time.monotonic() + seconds)

    def reserve(self, question: Question, reply_tokens: int) -> float | None:
        """Set aside and give the most that a question can cost; None if that passes a cap."""
        tokens = len(question.text.encode()) + _WRAPPING_TOKENS
        bound = self._cost(tokens + _IMAGE_TOKENS * bool(question.image), reply_tokens)
        with self._lock:
            while advice := self._passed_cap(most := max(bound, self._least_reserve)):
                if not self._in_flight:
                    self.advice = advice
                    return None
                self._lock.wait()  # The requests in flight may cost less than was set aside.
            self._committed += Spending(1, most)
            self._in_flight += 1
        return most

    def settle(self, most: float, *, charged: bool, usage: Any = None) -> None:
        """Replace a reservation by the real cost.

        Where the server does not count the tokens, the highest cost stands.
        """
        cost = self._billed(usage, most) if charged else 0
        with self._lock:
            self._overbills |= cost > most
            if self._overbills and usage:
                self._least_reserve = max(self._least_reserve, _HEADROOM * cost)
            self._committed += Spending(charged - 1, cost - most)
            self._unsaved += Spending(int(charged), cost)
            self._in_flight -= 1
            self._lock.notify_all()

    def take_unsaved(self) -> Spending:
        """What was spent since the last call."""
        with self._lock:
            unsaved, self._unsaved = self._unsaved, Spending()
        return unsaved

    def _passed_cap(self, most: float) -> str:
        after = self._committed + Spending(1, most)
        for name, used in (("max_requests", after.requests), ("max_spend", after.cost)):
            if (cap := getattr(self._settings, name)) is not None and used > cap:
                return f"its `{name}` of {cap:g} is reached. Raise it to go on"
        return ""

    def _billed(self, usage: Any, most: float) -> float:
        """Reasoning is output. Servers put it in the completion, beside it, or in the total."""
        asked, total = token_count(usage, "prompt_tokens"), token_count(usage, "total_tokens")
        answered = token_count(usage, "completion_tokens")
        if (thought := reasoning_tokens(usage)) > answered:
            answered += thought
        if not asked or not (total or "completion_tokens" in usage):
            unsplit = max(total, asked + answered)
            return max(most, self._cost(unsplit, 0), self._cost(0, unsplit))
        return self._cost(asked, max(answered, total - asked))

    def _cost(self, asked: float, answered: float) -> float:
        prices = self._settings.input_price or 0, self._settings.output_price or 0
        return (asked * prices[0] + answered * prices[1]) / _PRICED_TOKENS


def token_count(usage: Any, name: str) -> float:
    """One of the counts in a reply's `usage`, or 0 where the server gives none."""
    count = usage.get(name) if isinstance(usage, dict) else None
    return count if isinstance(count, int | float) and count > 0 else 0


def reasoning_tokens(usage: Any) -> float:
    """The tokens that a reply's `usage` says were spent on reasoning."""
    details = usage.get("completion_tokens_details") if isinstance(usage, dict) else None
    return max(token_count(counts, "reasoning_tokens") for counts in (usage, details))
