"""Ask an OpenAI-compatible server, with retries, a rate limit and a spending cap."""

import base64
import os
import random
import threading
import time
from collections.abc import Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import httpx

from labelwright.core import pictures
from labelwright.core.errors import ImageError, LabelwrightError, one_line
from labelwright.core.row_sources import SourceSettings
from labelwright.sources.rows.networks import row_image
from labelwright.sources.rows.prompts import Question, Reply
from labelwright.store.replies import Spending

_PRICED_TOKENS = 1_000_000
# A token is at least a byte. These allow for the server's own wrapping, and for an image.
_WRAPPING_TOKENS, _IMAGE_TOKENS = 64, 4_000


class Budget:
    """The rate limit and spending cap of one language model, shared by its threads.

    Each request's highest cost is set aside before it is sent, so the cap is never passed.
    """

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
        """Make every thread wait, as the server has asked."""
        with self._lock:
            self._next_turn = max(self._next_turn, time.monotonic() + seconds)

    def reserve(self, question: Question) -> float | None:
        """Set aside and give the most that a question can cost; None if that passes a cap."""
        settings = self._settings
        tokens = len(question.text.encode()) + _WRAPPING_TOKENS
        most = self._cost(tokens + _IMAGE_TOKENS * bool(question.image), settings.max_tokens)
        with self._lock:
            after = self._committed + Spending(1, most)
            for name, used in (("max_requests", after.requests), ("max_spend", after.cost)):
                if (cap := getattr(settings, name)) is not None and used > cap:
                    self.advice = f"its `{name}` of {cap:g} is reached. Raise it to go on"
                    return None
            self._committed = after
        return most

    def settle(self, most: float, *, charged: bool, usage: Any = None) -> None:
        """Replace a reservation by the real cost.

        Where the server does not count the tokens, the highest cost stands.
        """
        counts = usage if isinstance(usage, dict) else {}
        asked, answered = counts.get("prompt_tokens"), counts.get("completion_tokens")
        cost = most if charged else 0
        if isinstance(asked, int) and isinstance(answered, int) and asked > 0 and answered >= 0:
            cost = self._cost(asked, answered)
        with self._lock:
            self._committed += Spending(charged - 1, cost - most)
            self._unsaved += Spending(int(charged), cost)

    def take_unsaved(self) -> Spending:
        """What was spent since the last call."""
        with self._lock:
            unsaved, self._unsaved = self._unsaved, Spending()
        return unsaved

    def _cost(self, asked: int, answered: int) -> float:
        prices = self._settings.input_price or 0, self._settings.output_price or 0
        return (asked * prices[0] + answered * prices[1]) / _PRICED_TOKENS


_OPENAI = "api.openai.com"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_TRY_AGAIN = (408, 409, 429)
_REMEDIES = {
    401: "Check the key that `key_env` names",
    402: "Check the account's credit",
    403: "Check the key that `key_env` names",
    404: "Check `language_model`, and that `endpoint` ends in /v1",
}
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 120.0
_FAILURES_IN_A_ROW = 20
_IMAGE_SIDE = 768


class Endpoint:
    """A language model behind an OpenAI-compatible server."""

    def __init__(self, settings: SourceSettings, spent: Spending) -> None:
        self._settings = settings
        self._where = f"The language model {settings.title}"
        self._address = _checked_address(str(settings.endpoint), self._where)
        self._is_local = self._address.host in _LOOPBACK
        if not self._is_local and settings.max_spend is None and settings.max_requests is None:
            raise LabelwrightError(
                f"{self._where} is on another machine and may charge. Give it `max_requests`, or "
                "`max_spend` with `input_price` and `output_price`."
            )
        # OpenAI's newer models refuse `max_tokens`, which is the name that other servers know.
        limit = "max_completion_tokens" if self._address.host == _OPENAI else "max_tokens"
        self._body = {
            "model": settings.language_model,
            limit: settings.max_tokens,
            "temperature": 0,
            **settings.request,
        }
        self._budget = Budget(settings, spent)
        self._stopping = threading.Event()
        self._failures = 0
        self.stopped = ""
        """Why no more is asked in this run."""

    @property
    def identity(self) -> object:
        """What its replies depend on besides the question.

        A local server's port is left out, as it often differs from one start to the next.
        """
        return ["loopback" if self._is_local else str(self._address), self._body]

    def ask(self, questions: Iterable[Question]) -> Generator[Reply, None, None]:
        """The replies, in any order. Once `stopped` is set, the remaining questions get none."""
        key = self._key()
        client = httpx.Client(
            headers={"Authorization": f"Bearer {key}"} if key else None,
            timeout=self._settings.timeout,
            trust_env=not self._is_local,  # No proxy can reach this machine's own server.
        )
        waiting: set[Future[Reply]] = set()
        with client, ThreadPoolExecutor(self._settings.concurrency) as pool:
            try:
                for question in questions:
                    if self.stopped:
                        break
                    waiting.add(pool.submit(self._reply, client, question, key))
                    if len(waiting) >= self._settings.concurrency:
                        done, waiting = wait(waiting, return_when=FIRST_COMPLETED)
                        yield from (future.result() for future in done)
                yield from (future.result() for future in waiting)
            finally:
                self._stopping.set()

    def take_unsaved(self) -> Spending:
        """What was spent since the last call."""
        return self._budget.take_unsaved()

    def _key(self) -> str:
        """OpenAI's key goes only to OpenAI, unless the settings name it for another server."""
        name = self._settings.key_env or ("OPENAI_API_KEY" if self._address.host == _OPENAI else "")
        if not name:
            return ""
        if self._address.scheme != "https" and not self._is_local:
            raise LabelwrightError(f"{self._where} would send its key unencrypted. Use https://.")
        key = os.environ.get(name, "").strip()
        if not (key.isascii() and key.isprintable() and key):
            raise LabelwrightError(f"{self._where} needs its key. Put it in the variable {name}.")
        return key

    def _reply(self, client: httpx.Client, question: Question, key: str) -> Reply:
        try:
            body = self._body | {"messages": [{"role": "user", "content": _content(question)}]}
        except ImageError as error:
            return Reply(question, fault=str(error))
        fault, delay, unreachable = "", 0.0, False
        for attempt in range(self._settings.retries + 1):
            if self._stopping.wait(self._budget.turn(delay)):
                return Reply(question, fault=fault or self.stopped)
            if (most := self._budget.reserve(question)) is None:
                self.stopped = self.stopped or self._budget.advice
                return Reply(question, fault=self.stopped)
            delay = min(_FIRST_WAIT * 2**attempt, _LONGEST_WAIT) * random.uniform(0.75, 1)
            try:
                response = client.post(self._address, json=body)
            except httpx.HTTPError as error:
                # A request that timed out may still be charged for.
                unreachable = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
                self._budget.settle(most, charged=not unreachable)
                fault = _hidden(self._why_no_answer(error, unreachable), key)
                continue
            unreachable = False
            text, usage = _read(response)
            self._budget.settle(most, charged=response.is_success, usage=usage)
            if text is not None:
                self._failures = 0
                return Reply(question, _hidden(text, key))
            status = response.status_code
            fault = f"HTTP {status}: {_hidden(_complaint(response), key)[:200].rstrip('.')}"
            asked = _retry_after(response)
            if status in _REMEDIES or "insufficient_quota" in response.text:
                self._stop(f"{fault}. {_REMEDIES.get(status, _REMEDIES[402])}")
            elif asked > _LONGEST_WAIT:
                self._stop(f"{fault}. Label again in {asked / 60:.0f} minutes")
            if self._stopping.is_set():
                return Reply(question, fault=self.stopped or fault)
            if status not in _TRY_AGAIN and status < 500 and not response.is_success:
                break
            delay = asked or delay
            if status == 429:
                self._budget.pause(delay)
        self._failures += 1
        if unreachable or self._failures >= _FAILURES_IN_A_ROW:
            self._stop(fault)
        return Reply(question, fault=fault)

    def _why_no_answer(self, error: httpx.HTTPError, unreachable: bool) -> str:
        if unreachable:
            return f"cannot reach {self._settings.endpoint} ({one_line(error)})"
        if isinstance(error, httpx.TimeoutException):
            return f"no reply within the `timeout` of {self._settings.timeout:g} s"
        return f"the connection broke ({one_line(error)})"

    def _stop(self, reason: str) -> None:
        self.stopped = self.stopped or reason
        self._stopping.set()


def _checked_address(endpoint: str, where: str) -> httpx.URL:
    """The message never repeats the address, which may hold a secret."""
    with suppress(ValueError, httpx.InvalidURL):
        parts = urlsplit(endpoint)
        is_plain = not (parts.username or parts.password or parts.query or parts.fragment)
        if parts.scheme in ("http", "https") and parts.hostname and is_plain:
            base = endpoint.rstrip("/").removesuffix("/chat/completions")
            return httpx.URL(f"{base}/chat/completions")
    raise LabelwrightError(
        f"{where} needs an `endpoint` such as http://localhost:8000/v1, with no password or query "
        "in it. Keys come from the variable that `key_env` names."
    )


def _content(question: Question) -> object:
    if question.image is None:
        return question.text
    image = row_image(question.image, None if question.crop else _IMAGE_SIDE)
    if question.crop:
        left, top, right, bottom = (round(side) for side in question.crop)
        box = max(left, 0), max(top, 0), min(right, image.width), min(bottom, image.height)
        if box[0] >= box[2] or box[1] >= box[3]:
            raise ImageError(f"the crop {left}, {top}, {right}, {bottom} holds no pixel")
        image = image.crop(box)
    jpeg = base64.b64encode(pictures.thumbnail(image, _IMAGE_SIDE)).decode()
    return [
        {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{jpeg}"}},
        {"type": "text", "text": question.text},
    ]


def _read(response: httpx.Response) -> tuple[str | None, Any]:
    """The reply, and the tokens used. A refusal has null content, and is an empty reply."""
    if response.is_success:
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            answer = response.json()
            content = answer["choices"][0]["message"].get("content") or ""
            if isinstance(content, list):
                content = "".join(part.get("text", "") for part in content)
            return content.encode(errors="replace").decode(), answer.get("usage")
    return None, None


def _complaint(response: httpx.Response) -> str:
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        answer = response.json()
        error = answer.get("error") or answer["detail"]
        return " ".join(str(error["message"] if isinstance(error, dict) else error).split())
    return "not a chat completion" if response.is_success else response.reason_phrase


def _retry_after(response: httpx.Response) -> float:
    """The seconds that the server asks for, as milliseconds, seconds or a date; or 0."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0, float(response.headers[name]) * unit)
    with suppress(KeyError, ValueError):
        return max(
            0, parsedate_to_datetime(response.headers["retry-after"]).timestamp() - time.time()
        )
    return 0


def _hidden(text: str, key: str) -> str:
    """Some servers quote the key that they were sent. A short one is a placeholder, or a word."""
    return text.replace(key, "[key]") if len(key) >= 8 else text
