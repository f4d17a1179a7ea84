"""Speak to the review server as its page does, and read what an export made of it."""

import secrets
from urllib.parse import parse_qs, urlsplit

import httpx

from tests.blobs import read_coco

BOX, OTHER, THIRD = (10, 20, 60, 70), (100, 40, 150, 120), (65, 100, 90, 140)


class Reviewer:
    def __init__(self, url, name):
        address = urlsplit(url)
        self.name, self.token = name, parse_qs(address.query)["token"][0]
        self.lease = secrets.token_hex(8)
        self.http = httpx.Client(
            base_url=f"http://{address.netloc}",
            headers={"X-Token": self.token},
            trust_env=False,
            verify=False,  # There is no TLS here, and loading the certificates is slow.
            timeout=30,
        )

    def post(self, path, **body):
        return self.http.post(f"/api/{path}", json={"reviewer": self.name, **body})

    def get(self, path, **query):
        response = self.http.get(f"/api/review/{path}", params={"reviewer": self.name, **query})
        return response.raise_for_status().json()

    def dealt(self, view="images", fresh=False):
        """The next item with its draft. `fresh` starts over, as a reload does."""
        if fresh:
            self.post("review/release", lease=self.lease)
            self.lease = secrets.token_hex(8)
        return self.post("review/next", view=view, lease=self.lease).raise_for_status().json()

    def next(self, view="images", **options):
        dealt = self.dealt(view, **options)
        return dealt and dealt["item"]

    def open(self, item, **options):
        return self.get("item", id=item, **options)["item"]

    def progress(self, view="images"):
        return self.post("review/progress", view=view, lease=self.lease).raise_for_status().json()

    def ask(self, path, request=None, **body):
        """Make a request that has an id, and return the id."""
        request = request or secrets.token_hex(8)
        self.post(f"review/{path}", request=request, **body).raise_for_status()
        return request

    def send(self, *replies, seconds=1, **options):
        return self.ask("answers", seconds=seconds, replies=replies, **options)

    def finish(self, card, *boxes, **options):
        """Give these (class, box) pairs, and say that there is nothing else."""
        given = [{"name": name, "box": box} for name, box in boxes]
        reply = {"ticket": card["ticket"], "boxes": given, "complete": card["classes"]}
        return self.send(reply, **options)

    def judge(self, card, right, **options):
        crops = card["crops"]
        return self.send(*({"ticket": crop, "right": right} for crop in crops), **options)


def exported(project, **options):
    out = project.folder.parent / f"out-{secrets.token_hex(4)}"
    project.export(out, **options)
    return read_coco(out)


def by_people(image):
    return {a["class"] for a in image["annotations"] if a.get("score") is None}
