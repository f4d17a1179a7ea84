"""Sign each ticket, so that the server can recognise a honeypot and the page cannot.

The key is stored in the project, so an answer sent after a restart is still accepted.
"""

import hmac
import secrets
from pathlib import Path

from labelwright.core.errors import LabelwrightError
from labelwright.core.files import replacing
from labelwright.review.messages import Ticket


class Seals:
    """The signer of a project's tickets."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            with replacing(path) as draft:
                draft.write_bytes(secrets.token_bytes(32))
        self._key = path.read_bytes()

    def sealed(self, ticket: Ticket, *, honeypot: bool = False) -> Ticket:
        """The ticket with its signature, which also covers whether it is a honeypot."""
        return ticket.model_copy(update={"seal": self.sign(_text(ticket, honeypot))})

    def is_honeypot(self, ticket: Ticket) -> bool:
        """Whether a ticket was signed as a honeypot. One that was never signed is refused."""
        for honeypot in (False, True):
            if hmac.compare_digest(
                ticket.seal.encode(), self.sign(_text(ticket, honeypot)).encode()
            ):
                return honeypot
        raise LabelwrightError("This project never asked that question. Reload the page.")

    def sign(self, text: str) -> str:
        """The signature of a text, under the project's key."""
        return hmac.new(self._key, text.encode(), "sha256").hexdigest()[:32]


def _text(ticket: Ticket, honeypot: bool) -> str:
    return f"{honeypot}{ticket.model_dump_json(exclude={'seal'})}"
