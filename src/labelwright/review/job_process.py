"""The program that runs one job. It reads the job from its input, and writes lines of JSON.

It stops when its input is closed, which is how it is cancelled and how it learns that the server
has died. It imports the package only once it has lowered its priority.
"""

import json
import os
import pickle
import signal
import sys
import threading
import time
import traceback

_SECONDS_BETWEEN_REPORTS = 0.1
_SECONDS_TO_STOP = 10


def main() -> None:
    """Run the job, and report its progress and its outcome."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.path[:], pickled, niceness = pickle.load(sys.stdin.buffer)
    if hasattr(os, "nice"):
        os.nice(niceness)
    # What a library prints must not be taken for a message.
    channel = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    last_step, last_time = "", 0.0

    def send(**message: object) -> None:
        channel.write(json.dumps(message) + "\n")

    def progress(step: str, done: int, total: int) -> None:
        nonlocal last_step, last_time
        now = time.monotonic()
        if step != last_step or done == total or now - last_time > _SECONDS_BETWEEN_REPORTS:
            last_step, last_time = step, now
            send(step=step, done=int(done), total=int(total))

    threading.Thread(target=_stop_at_end_of_input, daemon=True).start()
    from pydantic_core import to_jsonable_python

    from labelwright.core.errors import LabelwrightError, one_line
    from labelwright.review.jobs import Outcome

    try:
        result = pickle.loads(pickled)(progress)
        fields = result if isinstance(result, Outcome) else {"result": result}
        send(outcome="done", **to_jsonable_python(fields, inf_nan_mode="null", fallback=str))
    except BrokenPipeError:
        pass  # The server is gone.
    except (LabelwrightError, OSError) as error:
        send(error=one_line(error))
    except Exception as error:
        traceback.print_exc()
        send(error=f"{type(error).__name__}: {one_line(error)}. The terminal has the details.")


def _stop_at_end_of_input() -> None:
    while os.read(0, 1):
        pass
    if hasattr(signal, "pthread_kill"):  # Only this wakes a main thread that is waiting.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        signal.raise_signal(signal.SIGINT)
    time.sleep(_SECONDS_TO_STOP)
    os._exit(1)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
