import pytest

from tests.blobs import BLUE, GREEN, RED, draw, write_coco
from tests.review.reviewers import BOX, OTHER, Reviewer

FAINT_GREEN = (0, 128, 0)


@pytest.fixture
def scene(photos, label):
    """Two labelled images, each with a sure red box and an unresolved green one."""
    draw(photos / "a.png", (RED, BOX), (FAINT_GREEN, OTHER))
    draw(photos / "b.png", (RED, BOX), (FAINT_GREEN, OTHER), (BLUE, (170, 120, 190, 140)))
    label(learn=False)


@pytest.fixture
def truth(tmp_path, photos, label):
    """Twelve labelled images, and a file of their true labels."""
    pictures = {}
    for number in range(12):
        box = (10 + 2 * number, 4 * number, 45 + 4 * number, 40 + 8 * number)
        draw(photos / f"{number}.png", (RED, box), (GREEN if number < 9 else FAINT_GREEN, OTHER))
        pictures[f"{number}.png"] = [("red", box), ("green", OTHER)]
    label(learn=False)
    return write_coco(tmp_path / "truth" / "truth.json", pictures, ["red", "green", "blue"])


@pytest.fixture
def rows(project, tmp_path):
    """A labelled table of forty rows with two voters, and a file of their true labels."""
    texts = {"ham": "see you at lunch", "spam": "win a free prize <b>now</b>"}
    names = {f"{n:03d}": ("ham", "spam")[n % 2] for n in range(40)}
    files = {
        "rows": ["id,text", *(f"{row},{texts[name]} {row}" for row, name in names.items())],
        "votes": ["item,source,label", *(f"{r},{s},{n}" for r, n in names.items() for s in "xy")],
        "truth": ["id,label", *(f"{row},{name}" for row, name in names.items())],
    }
    for name, lines in files.items():
        (tmp_path / f"{name}.csv").write_text("\n".join(lines))
    project.init("ham,spam")
    project.add(tmp_path / "rows.csv")
    project.add(tmp_path / "votes.csv", as_="votes")
    project.label()
    return tmp_path / "truth.csv"


@pytest.fixture
def serve(project):
    """Starts the server, once the test has made its project."""
    servers = []

    def start(**options):
        servers.append(project.review(port=0, **({"learn": False} | options)))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def team(serve):
    """Gives two reviewers at one server."""

    def start(**options):
        url = serve(**options).url
        return Reviewer(url, "first"), Reviewer(url, "second")

    return start


@pytest.fixture(autouse=True)
def known_wrong_share(monkeypatch):
    """Sets the share of honeypots, which is none unless a test asks."""

    def set_to(share):
        for module in ("crop_items", "image_items", "row_dealer"):
            monkeypatch.setattr(f"labelwright.review.{module}.HONEYPOT_SHARE", share)

    set_to(0)
    return set_to
