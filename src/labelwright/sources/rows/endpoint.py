"""Ask an OpenAI-compatible server, with retries, a rate limit and a spending cap."""

import base64
import os
import random
import re
import threading
import time
from collections.abc import Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import httpx

from labelwright.core import pictures
from labelwright.core.errors import ImageError, LabelwrightError, one_line
from labelwright.core.row_sources import SourceSettings
from labelwright.sources.rows.budget import Budget, reasoning_tokens, token_count
from labelwright.sources.rows.networks import row_image
from labelwright.sources.rows.prompts import (
    SHORT_REPLY,
    Question,
    Reply,
    cut_off_fault,
    final_answer,
)
from labelwright.store.replies import Spending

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
# Without `max_tokens`, a model that needs more than a short reply gets this room, and more time.
_ROOM_TO_REASON, _LEAST_ROOM, _TIME_TO_REASON = 4096, 256, 5
_NEW_LIMIT = "max_completion_tokens"
_WANTS_NEW_LIMIT = re.compile(rf"(?i)(unsupported|not supported|deprecated).*{_NEW_LIMIT}")
_WANTS_ROOM = re.compile(r"(?i)limit was reached|max_\w*tokens.* (greater than|at least|minimum)")
_PAST_CONTEXT = re.compile(r"(?i)context|too large")
# Values of `finish_reason`: out of tokens, withheld, and broken off by the server.
_CUT_OFF = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
_WITHHELD = ("content_filter", "refusal", "safety", "recitation")
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")


@dataclass(frozen=True)
class _Completion:
    """What a server answered. `text` is None if that was no chat completion."""

    text: str | None = None
    is_cut_off: bool = False
    usage: Any = None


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
        self._limit = _NEW_LIMIT if self._address.host == _OPENAI else "max_tokens"
        self._tokens = settings.max_tokens or SHORT_REPLY
        body = {"model": settings.language_model, "temperature": 0, **settings.request}
        self._body = {name: value for name, value in body.items() if value is not None}
        server = self._address.copy_with(host=_LOOPBACK[0]) if self._is_local else self._address
        self.identity: object = [str(server), body]
        self.former_identity: object = [
            "loopback" if self._is_local else str(server),
            {"model": settings.language_model, self._limit: self._tokens} | body,
        ]
        self._has_answered = False
        self._budget = Budget(settings, spent)
        self._stopping = threading.Event()
        self._failures = 0
        self.stopped = ""
        """Why no more is asked in this run."""

    def ask(self, questions: Iterable[Question]) -> Generator[Reply, None, None]:
        """The replies, in any order. Once `stopped` is set, the remaining questions get none.

        Questions go one at a time until the first answer, which shows what the server takes and
        what it charges.
        """
        key = self._key()
        client = httpx.Client(
            headers={"Authorization": f"Bearer {key}"} if key else None,
            trust_env=not self._is_local,  # No proxy can reach this machine's own server.
        )
        waiting: set[Future[Reply]] = set()
        with client, ThreadPoolExecutor(self._settings.concurrency) as pool:
            try:
                for question in questions:
                    if self.stopped:
                        break
                    waiting.add(pool.submit(self._reply, client, question, key))
                    if len(waiting) >= self._settings.concurrency or not self._has_answered:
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
            messages = [{"role": "user", "content": _content(question)}]
        except ImageError as error:
            return Reply(question, fault=str(error))
        fault, delay, unreachable, attempt, tokens = "", 0.0, False, 0, self._tokens
        while attempt <= self._settings.retries:
            if self._stopping.wait(self._budget.turn(delay)):
                return Reply(question, fault=fault or self.stopped)
            if (most := self._budget.reserve(question, tokens)) is None:
                self.stopped = self.stopped or self._budget.advice
                return Reply(question, fault=self.stopped)
            body = self._body | {self._limit: tokens, "messages": messages}
            delay = min(_FIRST_WAIT * 2**attempt, _LONGEST_WAIT) * random.uniform(0.75, 1)
            try:
                response, completion = self._post(client, body, tokens, most)
            except httpx.HTTPError as error:
                unreachable, attempt = _is_unreachable(error), attempt + 1
                fault = _hidden(self._why_no_answer(error, tokens), key)
                continue
            unreachable = False
            if completion.is_cut_off:
                if self._settings.max_tokens is None and tokens == SHORT_REPLY:
                    self._tokens = tokens = _ROOM_TO_REASON
                    delay = 0
                    continue
                fault = cut_off_fault(tokens)
                if not self._has_answered:
                    self._stop(fault)
                break
            if completion.text is not None:
                self._failures, self._has_answered = 0, True
                return Reply(question, _hidden(completion.text, key))
            status, complaint = response.status_code, _hidden(_complaint(response), key)
            if status in (400, 422) and (room := self._adapt(complaint, body, tokens)):
                tokens, delay = room, 0
                continue
            fault = f"HTTP {status}: {complaint[:200].rstrip('.')}"
            self._stop_if_lasting(response, fault)
            if self._stopping.is_set():
                return Reply(question, fault=self.stopped or fault)
            if status not in _TRY_AGAIN and status < 500 and not response.is_success:
                break
            delay, attempt = _retry_after(response) or delay, attempt + 1
            if status == 429:
                self._budget.pause(delay)
        self._failures += 1
        if unreachable or self._failures >= _FAILURES_IN_A_ROW:
            self._stop(fault)
        return Reply(question, fault=fault)

    def _post(
        self, client: httpx.Client, body: dict[str, Any], tokens: int, most: float
    ) -> tuple[httpx.Response, _Completion]:
        """Send one request, and settle what was set aside for it."""
        charged, usage = True, None  # A request that timed out may still be charged for.
        try:
            response = client.post(self._address, json=body, timeout=self._timeout(tokens))
            completion = _read(response, tokens)
            charged, usage = response.is_success or completion.is_cut_off, completion.usage
            return response, completion
        except httpx.HTTPError as error:
            charged = not _is_unreachable(error)
            raise
        finally:
            self._budget.settle(most, charged=charged, usage=usage)

    def _adapt(self, complaint: str, sent: dict[str, Any], tokens: int) -> int | None:
        """Change a default that the server refused, and give the tokens to ask again with."""
        settings = self._settings
        if _NEW_LIMIT not in sent and _WANTS_NEW_LIMIT.search(complaint):
            self._limit = _NEW_LIMIT
            return tokens
        is_default = "temperature" in sent and "temperature" not in settings.request
        if is_default and "temperature" in complaint.lower():
            self._body = {k: v for k, v in self._body.items() if k != "temperature"}
            return tokens
        if not settings.max_tokens and tokens > _LEAST_ROOM and _PAST_CONTEXT.search(complaint):
            return tokens // 2
        return None

    def _stop_if_lasting(self, response: httpx.Response, fault: str) -> None:
        status, asked = response.status_code, _retry_after(response)
        if status in _REMEDIES or "insufficient_quota" in response.text:
            self._stop(f"{fault}. {_REMEDIES.get(status, _REMEDIES[402])}")
        elif asked > _LONGEST_WAIT:
            self._stop(f"{fault}. Label again in {asked / 60:.0f} minutes")
        elif status in (400, 422) and not self._has_answered:
            for name in self._settings.request:
                if re.search(rf"\b{re.escape(name)}\b", fault):
                    self._stop(f"{fault}. Change `{name}` under `request`, or take it out")

    def _timeout(self, tokens: int) -> float:
        is_long = tokens > _LEAST_ROOM and "timeout" not in self._settings.model_fields_set
        return self._settings.timeout * (_TIME_TO_REASON if is_long else 1)

    def _why_no_answer(self, error: httpx.HTTPError, tokens: int) -> str:
        if _is_unreachable(error):
            return f"cannot reach {self._settings.endpoint} ({one_line(error)})"
        if isinstance(error, httpx.TimeoutException):
            return f"no reply within the `timeout` of {self._timeout(tokens):g} s"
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


def _is_unreachable(error: httpx.HTTPError) -> bool:
    return isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)


def _read(response: httpx.Response, tokens: int) -> _Completion:
    """The reply, without the reasoning that the server gives apart. A refusal is an empty one."""
    if not response.is_success:
        wants_room = response.status_code == 400 and _WANTS_ROOM.search(_complaint(response))
        return _Completion(is_cut_off=bool(wants_room))
    usage = None
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        answer = response.json()
        usage = answer.get("usage")
        choice = answer["choices"][0]
        finish = str(choice.get("finish_reason") or "").lower()
        if finish in _CUT_OFF or (not finish and token_count(usage, "completion_tokens") >= tokens):
            return _Completion(is_cut_off=True, usage=usage)
        if finish.startswith(_WITHHELD):
            return _Completion("", usage=usage)
        if finish in _BROKEN_OFF:
            return _Completion(usage=usage)
        message = choice["message"]
        content = message.get("content") or ""
        if isinstance(content, list):
            said = (p for p in content if p.get("type", "text") == "text" and not p.get("thought"))
            content = "".join(part.get("text", "") for part in said)
        reasoned = message.get("reasoning") or message.get("reasoning_content")
        ended = final_answer(content)
        only_reasoned = (reasoned or reasoning_tokens(usage)) and not message.get("refusal")
        is_cut_off = ended is None or bool(only_reasoned and not ended)
        return _Completion(content.encode(errors="replace").decode(), is_cut_off, usage)
    return _Completion(usage=usage)


def _complaint(response: httpx.Response) -> str:
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        answer = response.json()
        if isinstance(answer, list):  # Gemini wraps its errors so.
            answer = answer[0]
        error = answer.get("error") or answer.get("detail") or answer["message"]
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
