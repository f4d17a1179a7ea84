"""Work for the job runner's tests, in a module that is quick to import."""

import os
import time

from labelwright.core.errors import LabelwrightError


def wait_for(file, progress):
    progress("Waiting", 0, 1)
    while not file.exists():
        time.sleep(0.05)
    return os.nice(0)


def touch(file, progress):
    print("What a library prints is no message.")
    file.touch()
    return os.nice(0)


def refuse(progress):
    raise LabelwrightError("Do it otherwise.")


def die(progress):
    os._exit(9)
