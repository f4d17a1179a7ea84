"""Kill commands, or fill their disk, and check that running them again mends all."""

import hashlib
import json
import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Timer

import httpx

from labelwright import Project
from labelwright.core.items import content_id
from labelwright.store.workspace import open_workspace
from tests import blobs
from tests.review.reviewers import BOX, Reviewer

STEPS = ("add", "add labels", "label", "review", "export", "export again")


class Scene:
    """One job of several commands, with a copy of the work before each and the result after it."""

    def __init__(self, folder: Path, work: Path, command: str, pictures: int):
        self.folder, self.work, self.command = folder, work, command
        self.project, self.out = work / "project", work / "out"
        photos, boxes = folder / "photos", {}
        for n in range(pictures):
            box = (n % 100, n // 100, n % 100 + 40, n // 100 + 50)
            blobs.draw(photos / f"{n}.png", (blobs.RED, box), (blobs.BLUE, (150, 100, 190, 140)))
            boxes[f"{n}.png"] = [("red", box)]
        some = dict(list(boxes.items())[: pictures // 4])
        human = blobs.write_coco(folder / "human.json", some, ["red"])
        answers = blobs.write_coco(folder / "answers.json", boxes, ["red", "blue"])
        detector = blobs.save_detector(folder / "blobs")
        self.arguments = {
            "add": ["add", photos],
            "add labels": ["add", human, "--images", photos],
            "label": ["label", "--classes", "red,blue", "--preset", "fast", "--detector", detector],
            "review": ["review", "--answers", answers],
            "export": ["export", self.out, "--format", "yolo"],
            "export again": ["export", self.out, "--format", "coco"],
        }
        self.seconds, self.before, self.after = {}, {}, {}
        work.mkdir(exist_ok=True)
        for step in STEPS:
            if step == "review":
                Project(self.project).pick(pictures // 2, strategy="random")
            shutil.copytree(work, folder / step)
            self.before[step], started = self.state(), time.monotonic()
            self.finish(step)
            self.seconds[step], self.after[step] = time.monotonic() - started, self.state()
        started = time.monotonic()
        subprocess.run(self._command("status"), capture_output=True, check=True)
        self.start_up = 0.7 * min(time.monotonic() - started, *self.seconds.values())

    def kill(self, step, share):
        """Kill it that share of the way from start-up to its usual end. Says if it was running."""
        self.rewind(step)
        with self.start(step) as process:
            time.sleep(self.start_up + share * (self.seconds[step] - self.start_up))
            process.kill()
        self.mend(step)
        return process.returncode < 0

    def starve(self, step, free_bytes):
        """`work` must be a small file system. Says whether the command ran out of space."""
        self.rewind(step)
        ballast = self.work / "ballast"
        with ballast.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(self.work).free - free_bytes)
        with self.start(step) as process:
            _, complaint = process.communicate()
        ballast.unlink()
        if process.returncode:
            last = complaint.splitlines()[-1]
            assert "Traceback" not in complaint and "disk is full" in last, complaint
        self.mend(step)
        return process.returncode != 0

    def kill_the_server(self, seconds):
        """Answer until it dies. Gives how many answers it acknowledged, which must all be kept."""
        self.rewind("review")
        saved, serve = [], self._command("review", "--port", "0")
        with subprocess.Popen(serve, stdout=subprocess.PIPE) as server:
            reviewer = Reviewer(json.loads(server.stdout.readline())["url"], "first")
            card, timer = reviewer.next(), Timer(seconds, server.kill)
            timer.start()
            try:
                while card:
                    saved.append(reviewer.finish(card, ("red", BOX)))
                    card = reviewer.next()
            except httpx.TransportError:
                pass
            timer.join()
        with open_workspace(self.project, "read") as workspace:
            assert all(map(workspace.answers.has, saved))
            query = "SELECT count(DISTINCT request) FROM answers"
            assert workspace.connection.execute(query).fetchone()[0] - len(saved) in (0, 1)
        return len(saved)

    def mend(self, step):
        left, before, after = self.state(), self.before[step], self.after[step]
        for part in ("datasets", "labels", "answers"):
            assert left.get(part) in (before.get(part), after[part], None), (step, part)
            assert left.get(part) or not before.get(part), (step, part)
        # There is one instant, between two renames, at which neither export is in place.
        assert left["export"] in (before["export"], after["export"], {}), step
        self.finish(step)
        assert self.state() == after, step
        assert {path.name for path in self.work.iterdir()} <= {"project", "out"}, step

    def state(self):
        files = (path for path in self.out.rglob("*") if path.is_file())
        export = {str(f): content_id(f) for f in files if f.name != "labelwright-export.json"}
        if not (self.project / "labelwright.yaml").exists():
            return {"export": export}
        with closing(sqlite3.connect(self.project / ".labelwright/project.db")) as database:
            assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        with open_workspace(self.project, "read") as workspace:
            for run in workspace.runs.all():
                for name, digest in run.manifest["sha256_prefixes"].items():
                    assert content_id(run.folder / name) == digest
            run = workspace.runs.latest()
            labels = run and run.scan("labels").sort("item", "label").collect().write_ndjson()
            return {
                "export": export,
                "items": sorted(workspace.items.table().rows()),
                "datasets": [
                    workspace.datasets.read(stored).boxes.rows()
                    for stored in workspace.datasets.all()
                ],
                "labels": labels and hashlib.sha256(labels.encode()).hexdigest(),
                "answers": [(a.item, a.opinion) for a in workspace.answers.standing()],
            }

    def rewind(self, step):
        for entry in self.work.iterdir():
            shutil.rmtree(entry)
        shutil.copytree(self.folder / step, self.work, dirs_exist_ok=True)

    def start(self, step):
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(self._command(*self.arguments[step]), **pipes)

    def finish(self, step):
        with self.start(step) as process:
            _, complaint = process.communicate()
        assert not process.returncode, complaint

    def _command(self, *arguments):
        return [self.command, *map(str, arguments), "-p", str(self.project), "--json"]


@contextmanager
def small_disk(folder: Path, megabytes: int):
    """Mount a file system of that size on `folder`, and say whether that was allowed."""
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    mounted = shutil.which("mount") and not subprocess.run(mount, capture_output=True).returncode
    try:
        yield bool(mounted)
    finally:
        if mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)
