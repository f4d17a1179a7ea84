"""Time the app's gallery on generated projects, and beside LightlyStudio.

    python benchmarks/browsing.py [--images 100000 1000000] [--keep FOLDER] [--peer PYTHON]

Each project is a run over ten scored boxes an image. Its files don't exist, and its embeddings are
random, but a phrase goes through the real model if that is on this machine. Requests go over
HTTP, and no query is asked twice. `--keep` saves the projects for the next time. `--peer` is the
Python of an environment that has lightly-studio.
"""

import argparse
import json
import secrets
import shutil
import sys
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from measuring import measure, print_table
from peer_browsing import clocks, since
from scale import apart

_FILTERS = (
    "class = {name} and confidence < {share} and not reviewed",
    "class in ({name}, dog) and size < {size} or boxes > 18",
    "not class = {name} and doubt > {share}",
    "name contains {size} and state = unresolved",
)
_SORTS = ("", "size", "-confidence", "class,-doubt")
_PEER_FILTERS = [
    (name, width) for name in ("person", "car", "dog", "cone") for width in (20, 90, 250)
]


def generate(folder: Path, images: int) -> None:
    import numpy as np
    from generated import write_coco

    from labelwright import Project
    from labelwright.browse.browser import Browser
    from labelwright.browse.listings import Items
    from labelwright.store.workspace import open_workspace

    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    project, file = Project(folder), write_coco(folder / "detections.json", images, machine=1)
    project.add(file, as_="machine")
    project.label()
    file.unlink()
    with open_workspace(folder, "write") as workspace, workspace.transaction():
        workspace.connection.execute(
            """INSERT INTO files (path, item, name, size, modified_ns)
            SELECT '/photos/' || name, id, name, 0, 0 FROM items"""
        )
    browser, random = Browser(folder), np.random.default_rng(0)
    listing = Items(browser.current())
    if (embeddings := browser.search.embeddings(listing.visible)).is_ready:
        for keys in np.array_split(embeddings.keys(listing), -(-images // 20_000)):
            vectors = random.standard_normal((len(keys), embeddings.siglip.dimensions), np.float32)
            embeddings.store(listing).append(
                keys, vectors / np.linalg.norm(vectors, axis=1)[:, None]
            )
    (folder / "generated").touch()


class App:
    """A server in this process, and the times of what is asked of it."""

    def __init__(self) -> None:
        self.times: dict[str, list[list[float]]] = defaultdict(list)

    @contextmanager
    def serving(self, folder: Path):
        import httpx

        from labelwright import Project

        with Project(folder).review(port=0, learn=False) as server:
            address = urlsplit(server.url)
            headers = {"X-Token": parse_qs(address.query)["token"][0]}
            options = {"trust_env": False, "verify": False, "timeout": 600}
            self.http = httpx.Client(
                base_url=f"http://{address.netloc}/api", headers=headers, **options
            )
            self.get("app")
            yield

    @contextmanager
    def timing(self, what: str):
        start = clocks()
        yield
        self.times[what].append(since(start))

    def get(self, route: str, **options: object):
        return self.http.get(route, params=options).raise_for_status().json()

    def post(self, route: str, query: dict[str, object], **options: object):
        reply = self.http.post(f"browse/{route}", json={"query": query, **options})
        return reply.raise_for_status().json()

    def gallery(self, what: str, **query: object):
        """A page of 100 and its counts, as the gallery asks after each change."""
        with self.timing(what):
            page = self.post("page", query)
            self.post("facets", query)
        return page


def first_gallery(folder: Path) -> dict[str, object]:
    shutil.rmtree(folder / ".labelwright/index/labels", ignore_errors=True)
    app = App()
    with app.serving(folder), app.timing("First gallery ever, which builds the index"):
        app.get("browse")
        app.gallery("")
    return {"times": {what: times for what, times in app.times.items() if what}}


def browse(folder: Path, rounds: int) -> dict[str, object]:
    from generated import CLASSES

    from labelwright.annotations.recording import record
    from labelwright.store.answers import NO_QUEUE, PAGE, Answer, Mark, Opinion
    from labelwright.store.workspace import open_workspace

    app, can_search = App(), (folder / ".labelwright/index/embeddings").exists()
    with app.serving(folder):
        with app.timing("First gallery of a new server"):
            views = app.get("browse")["views"]
            first = app.gallery("")
        ids = [entry["id"] for entry in first["entries"]]
        app.get("review/item", id=ids[-1], reviewer="benchmark")
        while (
            can_search
            and app.post("page", {"text": secrets.token_urlsafe(4) + " x"}, limit=1)["total"] == 0
        ):
            pass  # The model is loading.
        for turn in range(rounds):
            values = {"name": CLASSES[turn % 10], "share": 0.5 + turn / 200, "size": 40 + turn}
            where = _FILTERS[turn % 4].format(**values)
            page = app.gallery("Filter and sort images", where=where, sort=_SORTS[turn // 2 % 4])
            with app.timing("Another page"):
                query = {"where": where, "sort": _SORTS[turn // 2 % 4]}
                app.post("page", query, offset=page["total"] // 2, order=page["order"])
            app.gallery(
                "Filter and sort crops", view="crops", where=where, sort=_SORTS[turn // 2 % 4]
            )
            app.gallery("Search by file name", text=f"{turn:03d}1.jpg")
            if can_search:
                assert app.gallery("More like this", like=ids[turn])["total"] == views["images"]
                assert app.gallery("Search by a new phrase", text=f"a {secrets.token_hex(3)} car")[
                    "total"
                ]
            app.post("page", {}, order=first["order"])
            with app.timing("An item, with previous and next"):
                app.get("review/item", id=ids[turn], reviewer="benchmark")
                app.post("neighbours", {}, id=ids[turn], order=first["order"])
        for turn in range(rounds):
            opinion = Opinion(boxes=[Mark(name="dog", box=(1, 1, 9, 9))], complete=CLASSES)
            answer = Answer("benchmark", PAGE, "correction", NO_QUEUE, ids[turn], None, opinion)
            with open_workspace(folder, "read") as workspace:
                record(workspace, request := secrets.token_hex(8), [answer])
                assert app.gallery("Gallery after an answer", where="reviewed")["total"] == 1
                workspace.answers.undo(f"undo {request}", "benchmark", request)
    return {"times": {what: times for what, times in app.times.items() if what}, "views": views}


def own_side(labels: Path, folder: Path) -> dict[str, object]:
    """What `peer_browsing.py` does, through the same calls that the routes make."""
    from labelwright import Project
    from labelwright.browse.browser import Browser
    from labelwright.browse.messages import Query

    start, browser = clocks(), Browser(folder, live=True)
    Project(folder).add(labels, as_="human")
    browser.current()
    indexing, times, totals = since(start), [], []
    for name, width in _PEER_FILTERS:
        # The peer rounds boxes to whole pixels.
        start, query = clocks(), Query(where=f"class = {name} and box_width >= {width - 0.5}")
        totals.append(browser.page(query).total)
        browser.facets(query)
        times.append(since(start))
    return {"indexing": indexing, "filters": times, "totals": totals}


def write_images(labels: Path, count: int) -> None:
    """Black JPEGs of the sizes that the labels state, each with its number as a row of squares."""
    from generated import write_coco
    from PIL import Image

    for entry in json.loads(write_coco(labels, count).read_bytes())["images"]:
        image = Image.new("L", (entry["width"], entry["height"]))
        for place, bit in enumerate(f"{entry['id']:032b}"):
            image.paste(255 * int(bit), (8 * place, 0, 8 * place + 8, 8))
        image.save(labels.with_name(entry["file_name"]))


def percentile(times: list[list[float]], share: float, clock: int = 0) -> float:
    ordered = sorted(one[clock] for one in times)
    return ordered[min(len(ordered) - 1, int(share * len(ordered)))]


def step(*arguments: object):
    return measure(sys.executable, __file__, "--step", *arguments)


def at_size(home: Path, images: int, rounds: int) -> None:
    if not ((folder := home / str(images)) / "generated").exists():
        apart(generate, folder, images)
    cold, warm = step("first", folder), step("browse", folder, rounds)
    print_table(
        (
            f"{images:,} images, {warm.output['views']['crops']:,} boxes",
            "Median, s",
            "95th, s",
            "95th, CPU s",
        ),
        (
            (what, percentile(times, 0.5), percentile(times, 0.95), percentile(times, 0.95, 1))
            for what, times in (cold.output["times"] | warm.output["times"]).items()
        ),
    )
    print(f"\nPeak memory: {cold.peak_gb:.2f} GB building, {warm.peak_gb:.2f} GB browsing")


def beside_peer(home: Path, python: str, images: int) -> None:
    labels = home / f"peer-{images}" / "labels.json"
    if not (done := labels.with_name("generated")).exists():
        labels.parent.mkdir(parents=True, exist_ok=True)
        apart(write_images, labels, images)
        done.touch()
    script, filters = Path(__file__).with_name("peer_browsing.py"), json.dumps(_PEER_FILTERS)
    with tempfile.TemporaryDirectory() as scratch:
        own = step("own", labels, Path(scratch) / "project").output
        peer = measure(python, script, labels, labels.parent, scratch, filters).output
    rows = []
    for clock, unit in enumerate(("s", "CPU s")):
        rows.append((f"Import and index, {unit}", own["indexing"][clock], peer["indexing"][clock]))
        medians = (percentile(one["filters"], 0.5, clock) for one in (own, peer))
        rows.append((f"Filter, page and counts, median {unit}", *medians))
    heads = (f"{images:,} images with files", "Labelwright", "LightlyStudio", "Ratio")
    print_table(heads, ((what, ours, theirs, theirs / ours) for what, ours, theirs in rows))
    print(f"\nImages found, which rounding moves a little: {own['totals']} and {peer['totals']}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="*", default=(100_000, 1_000_000))
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--peer")
    parser.add_argument("--peer-images", type=int, default=2000)
    parser.add_argument("--step", nargs="+", help=argparse.SUPPRESS)
    given = parser.parse_args()
    match given.step:
        case ["first", folder]:
            print(json.dumps(first_gallery(Path(folder))))
        case ["browse", folder, rounds]:
            print(json.dumps(browse(Path(folder), int(rounds))))
        case ["own", labels, folder]:
            print(json.dumps(own_side(Path(labels), Path(folder))))
        case _:
            with tempfile.TemporaryDirectory() as scratch:
                home = given.keep or Path(scratch)
                for images in given.images:
                    at_size(home, images, 24 if images <= 200_000 else 8)
                if given.peer:
                    beside_peer(home, given.peer, given.peer_images)
