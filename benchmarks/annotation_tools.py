"""Check `review --send` and `--receive` against Label Studio itself, and CVAT files in Datumaro.

Install each in an environment of its own, and put Chromium on the path:

    python benchmarks/annotation_tools.py --label-studio ENV/bin/label-studio \
        --datumaro OTHER_ENV/bin/python [--keep FOLDER]

Label Studio runs on loopback with its analytics, Sentry and version check off.
"""

import argparse
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from PIL import ExifTags, Image, ImageDraw
from playwright.sync_api import sync_playwright

from labelwright import Project, formats
from labelwright.core.dataset import BoxDataset

SIZE = (640, 480)
CLASSES = ("car", "traffic light & sign")
NAMES = ("street 1.jpg", "Straße (2).jpg", "a+b&c.jpg", "10.jpg")
QUIET = {
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "FEATURE_FLAGS_OFFLINE": "true",
}
DATUMARO_READER = """
import json, sys, datumaro
data = datumaro.Dataset.import_from(sys.argv[1], "cvat")
labels = data.categories()[datumaro.AnnotationType.label]
print(json.dumps([
    [item.media.path, item.attributes["frame"], labels[box.label].name, box.points]
    for item in data for box in item.annotations if not box.attributes.get("outside")
]))
"""
failures: list[str] = []


def check(what: str, found: object, expected: object) -> None:
    """Print one result, and remember it if it is wrong."""
    print(f"{what}: {'as expected' if found == expected else f'{found}, NOT {expected}'}")
    failures.extend([what] * (found != expected))


def box_of(number: int) -> list[int]:
    """Where the object of that image is. No two are alike, so a mix-up shows."""
    return [40 + 90 * number, 60 + 40 * number, 200 + 90 * number, 180 + 40 * number]


def draw(path: Path, number: int) -> None:
    """A photo of one red object, with a GPS position."""
    image, exif = Image.new("RGB", SIZE, "lightsteelblue"), Image.Exif()
    ImageDraw.Draw(image).rectangle(box_of(number), "red")
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (52.0, 31.0, 12.0)}
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, exif=exif)


def queued_project(folder: Path) -> Project:
    """A project whose images each have one detection, and wait for two reviewers."""
    images, boxes = [], []
    for number, name in enumerate(NAMES):
        draw(folder / "photos" / name, number)
        x1, y1, x2, y2 = box_of(number)
        images.append({"id": number, "file_name": name, "width": SIZE[0], "height": SIZE[1]})
        box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "score": 0.9}
        boxes.append({"id": number, "image_id": number, "category_id": 1, **box})
    categories = [{"id": id, "name": name} for id, name in enumerate(CLASSES, 1)]
    detections = {"images": images, "annotations": boxes, "categories": categories}
    (folder / "detections.json").write_text(json.dumps(detections))
    project = Project(folder / "project")
    project.add(folder / "detections.json", images=folder / "photos")
    project.label(threshold=0.5)
    project.pick(len(NAMES), strategy="random", overlap=2)
    return project


@contextmanager
def label_studio(program: Path, folder: Path, settings: dict[str, str]) -> Iterator[str]:
    """Run the server, and give its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, data = f"http://127.0.0.1:{port}", folder / "label-studio"
    homes = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"), str(data))
    environment = {"PATH": os.environ["PATH"], **QUIET, **homes, **settings}
    command = [program, "start", "--no-browser", "--data-dir", data, "--host", url]
    command += ["--internal-host", "127.0.0.1", "--port", str(port)]
    with (
        (folder / "label-studio.log").open("w") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log, cwd=folder) as server,
    ):
        try:
            for _ in range(600):
                with suppress(httpx.TransportError):
                    httpx.get(f"{url}/health", trust_env=False)
                    break
                if server.poll() is not None:
                    raise RuntimeError(f"Label Studio stopped. See {log.name}.")
                time.sleep(1)
            yield url
        finally:
            server.terminate()


def signed_up(url: str) -> httpx.Client:
    """A new user's session."""
    client = httpx.Client(base_url=url, trust_env=False, timeout=120, follow_redirects=True)
    client.get("/user/signup/")
    form = {"email": f"{secrets.token_hex(4)}@example.com", "password": secrets.token_hex(12)}
    form["csrfmiddlewaretoken"] = client.cookies["csrftoken"]
    client.post("/user/signup/", data=form).raise_for_status()
    client.headers["X-CSRFToken"] = client.cookies["csrftoken"]
    return client


def post(client: httpx.Client, path: str, /, **body: object) -> dict:
    """One call of Label Studio's API."""
    return client.post(f"/api/{path}", json=body).raise_for_status().json()


def path_in(steps: list[str], ending: str) -> Path:
    """The path that the printed steps name."""
    return Path(re.search(rf"(/\S+/{re.escape(ending)})", " ".join(steps))[1])


def submit_in_page(client: httpx.Client, project: int, task: int, screenshot: Path) -> None:
    """Open a task as a person would, see that its image loads, and submit it unchanged."""
    url = str(client.base_url).rstrip("/")
    flags = [
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1500, "height": 900})
        page.set_default_timeout(180_000)
        page.context.add_cookies(
            [{"name": name, "value": value, "url": url} for name, value in client.cookies.items()]
        )
        page.goto(f"{url}/projects/{project}/data?task={task}", wait_until="domcontentloaded")
        try:
            page.locator(".konvajs-content canvas").first.wait_for()
            image = page.locator("img[alt='image']").first
            check("Width of the image in the page", image.evaluate("i => i.naturalWidth"), SIZE[0])
            page.wait_for_timeout(2000)
        finally:
            page.screenshot(path=screenshot)
        with page.expect_response(
            lambda reply: reply.request.method == "POST" and "/annotations" in reply.url
        ):
            page.get_by_role("button", name=re.compile("submit", re.IGNORECASE)).first.click()
        browser.close()


def download(client: httpx.Client, project: int, format: str, folder: Path) -> Path:
    """The project's export, as the Export button gives it."""
    query = {"exportType": format}
    reply = client.get(f"/api/projects/{project}/export", params=query).raise_for_status()
    path = folder / f"{project}-{format}{Path(reply.headers['filename']).suffix}"
    path.write_bytes(reply.content)
    return path


def check_round_trip(program: Path, folder: Path) -> None:
    """Follow the printed steps, answer as two people, and receive."""
    project = queued_project(folder)
    steps = project.send_queue(folder / "sent", format="label-studio").steps
    tagged = [
        path.name for path in (folder / "sent" / "images").iterdir() if Image.open(path).getexif()
    ]
    check("Sent images with EXIF data", tagged, [])
    with label_studio(program, folder, dict(re.findall(r"([A-Z_]+)=(\S+)", steps[0]))) as url:
        first, second = signed_up(url), signed_up(url)
        config = path_in(steps, "label_config.xml").read_text("utf-8")
        number = post(first, "projects", title="Round trip", label_config=config)["id"]
        post(first, "storages/localfiles", project=number, path=str(path_in(steps, "images")))
        upload = {"file": ("tasks.json", path_in(steps, "tasks.json").read_bytes())}
        first.post(f"/api/projects/{number}/import", files=upload).raise_for_status()
        tasks = first.get("/api/tasks", params={"project": number, "fields": "all"}).json()["tasks"]
        served = [second.get(task["data"]["image"]).status_code for task in tasks]
        check("Images served", served, [200] * len(NAMES))

        disputed, agreed, skipped, _ = tasks
        submit_in_page(first, number, disputed["id"], folder / "page.png")
        post(second, f"tasks/{disputed['id']}/annotations/", result=[])
        for person in (first, second):
            result = agreed["predictions"][0]["result"]
            post(person, f"tasks/{agreed['id']}/annotations/", result=result)
        post(first, f"tasks/{skipped['id']}/annotations/", result=[], was_cancelled=True)

        for format in ("JSON", "JSON_MIN"):
            shutil.copytree(project.folder, copy := folder / f"project-{format}")
            file, receiver = download(first, number, format, folder), Project(copy)
            received = receiver.receive_answers(file)
            counts = received.answered, received.boxes, received.waiting
            check(f"{format}: answers, boxes and images still waiting", counts, (4, 3, 2))
            check(f"{format}: disputes", receiver.status().review.disputed, 1)
            check(
                f"{format}: answers from a second receive",
                receiver.receive_answers(file).answered,
                0,
            )
        check_uploads(first, config, folder)


def check_uploads(client: httpx.Client, config: str, folder: Path) -> None:
    """Label Studio renames what is uploaded. Each of its exports must find the originals."""
    number = post(client, "projects", title="Uploads", label_config=config)["id"]
    for name in NAMES:
        upload = {"file": (name, (folder / "photos" / name).read_bytes())}
        client.post(f"/api/projects/{number}/import", files=upload).raise_for_status()
    tasks = client.get("/api/tasks", params={"project": number}).json()["tasks"]
    value = {"x": 10, "y": 10, "width": 20, "height": 20, "rotation": 0, "rectanglelabels": ["car"]}
    result = {"type": "rectanglelabels", "from_name": "label", "to_name": "image", "value": value}
    result |= {"original_width": SIZE[0], "original_height": SIZE[1]}
    for task in tasks:
        post(client, f"tasks/{task['id']}/annotations/", result=[result])
    for format in ("JSON", "JSON_MIN", "CSV", "COCO", "YOLO", "VOC"):
        project = Project(folder / f"uploads-{format}")
        project.add(folder / "photos")
        added = project.add(download(client, number, format, folder))
        project.export(out := folder / f"export-{format}", gaps="partial")
        counts = added.boxes, len(list(out.rglob("*.jpg")))
        check(f"{format}: boxes, and originals that have theirs", counts, (len(NAMES), len(NAMES)))


def in_datumaro(python: Path, folder: Path) -> list[tuple]:
    """Each box's frame number, file, class and corners, and where its image shows the object."""
    done = subprocess.run([python, "-c", DATUMARO_READER, folder], check=True, capture_output=True)
    found = []
    for stated, frame, name, corners in json.loads(done.stdout):
        # Datumaro calls every frame of a video a PNG.
        path = Path(stated).with_suffix(".jpg")
        red = Image.open(path).getchannel("B").point(lambda blue: 255 * (blue < 110))
        found.append((frame, path.name, name, corners, red.getbbox()))
    return found


def check_cvat(python: Path, folder: Path) -> None:
    """Each box must be on its own image, whether CVAT goes by the name or by the number."""
    queued_project(folder).send_queue(folder / "images-task", format="cvat")
    frames = [31, 34, 40, 55]
    paths = [str(folder / "photos" / name) for name in NAMES]
    images = {"name": NAMES, "path": paths, "sequence": ["clip"] * 4, "frame": frames}
    images |= {"width": [SIZE[0]] * 4, "height": [SIZE[1]] * 4}
    corners = dict(
        zip(("x1", "y1", "x2", "y2"), zip(*map(box_of, range(4)), strict=True), strict=True)
    )
    boxes = {"image": [0, 1, 2, 3], "class": ["car"] * 4, "track": [1, 1, 2, 2], **corners}
    (folder / "video-task").mkdir()
    formats.write(BoxDataset.build(CLASSES, images, boxes), folder / "video-task", "cvat-video")
    for task in (folder / "images-task", folder / "video-task" / "clip"):
        found, order = (
            in_datumaro(python, task),
            sorted(p.name for p in (task / "images").iterdir()),
        )
        shifts = [max(abs(a - b) for a, b in zip(*row[3:], strict=True)) for row in found]
        check(f"{task.name}: boxes on their object", [shift <= 2 for shift in shifts], [True] * 4)
        check(f"{task.name}: numbers", sorted(row[:2] for row in found), list(enumerate(order)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--label-studio", type=Path, help="the label-studio program")
    parser.add_argument("--datumaro", type=Path, help="a Python that has Datumaro")
    parser.add_argument("--keep", type=Path, help="a folder for the files and the screenshot")
    options = parser.parse_args()
    if not (options.label_studio or options.datumaro):
        parser.error("give --label-studio, --datumaro or both")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        if options.datumaro:
            check_cvat(options.datumaro, folder / "cvat")
        if options.label_studio:
            check_round_trip(options.label_studio.absolute(), folder / "round-trip")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
