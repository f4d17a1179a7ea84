"""Seal each question, so that the server knows a known-wrong one again and the page cannot.

The key lives in the project, so an answer that waited out a restart is still understood.
"""

import hmac
import secrets
from pathlib import Path

from labelwright.core.errors import LabelwrightError
from labelwright.core.files import replacing
from labelwright.review.messages import Ticket


class Seals:
    def __init__(self, path: Path) -> None:
        if not path.exists():
            with replacing(path) as draft:
                draft.write_bytes(secrets.token_bytes(32))
        self._key = path.read_bytes()

    def sealed(self, ticket: Ticket, *, known_wrong: bool = False) -> Ticket:
        return ticket.model_copy(update={"seal": self.sign(_text(ticket, known_wrong))})

    def is_honeypot(self, ticket: Ticket) -> bool:
        for known_wrong in (False, True):
            if hmac.compare_digest(
                ticket.seal.encode(), self.sign(_text(ticket, known_wrong)).encode()
            ):
                return known_wrong
        raise LabelwrightError("This project never asked that question. Reload the page.")

    def sign(self, text: str) -> str:
        return hmac.new(self._key, text.encode(), "sha256").hexdigest()[:32]


def _text(ticket: Ticket, known_wrong: bool) -> str:
    unsigned = {"seal"} if ticket.run else {"seal", "run"}
    return f"{known_wrong}{ticket.model_dump_json(exclude=unsigned)}"
