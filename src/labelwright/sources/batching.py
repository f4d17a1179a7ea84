"""Gather the calls of many threads into batches, so that they decode while a GPU computes."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Generic, TypeVar

from labelwright.core.errors import LabelwrightError
from labelwright.core.memory import lacks_memory
from labelwright.sources.protocol import Runtime

Input = TypeVar("Input")
Output = TypeVar("Output")

_TURNS: dict[str, threading.RLock] = {}


@contextmanager
def turn_on(runtime: Runtime) -> Iterator[None]:
    """Hold the device for one call.

    A GPU runs one call at a time, so that its memory doesn't grow with the threads.
    """
    if runtime.device == "cpu":
        yield
    else:
        with _TURNS.setdefault(runtime.device, threading.RLock()):
            yield


def spoils_device(error: Exception) -> bool:
    """Whether an error leaves the GPU unusable.

    After most of CUDA's errors, every later call of the same process fails too.
    """
    return "CUDA error" in str(error) and not lacks_memory(error)


class Batcher(Generic[Input, Output]):
    """A function of one input that runs many threads' inputs as batches.

    Whichever caller gets the device runs all the inputs that wait. Only inputs of one `shape` share
    a batch: with padding, an answer would depend on the other inputs.
    """

    def __init__(
        self,
        run: Callable[[Sequence[Input]], Sequence[Output]],
        runtime: Runtime,
        shape: Callable[[Input], Hashable] = lambda _: None,
    ) -> None:
        self._run, self._runtime, self._shape = run, runtime, shape
        self.size = runtime.batch
        """The most inputs a batch. It is halved for good when the device runs out of memory."""
        self._waiting: list[tuple[Input, Future[Output]]] = []
        self._guard = threading.Lock()

    def __call__(self, given: Input) -> Output:
        """The model's output for one input. On a GPU, it is computed in a batch with others."""
        if self._runtime.device == "cpu":
            return self._run([given])[0]
        answer: Future[Output] = Future()
        with self._guard:
            self._waiting.append((given, answer))
        while not answer.done():
            with turn_on(self._runtime):
                if not answer.done():
                    self._answer(self._next_batch())
        return answer.result()

    def _next_batch(self) -> list[tuple[Input, Future[Output]]]:
        with self._guard:
            shape = self._shape(self._waiting[0][0])
            batch = [one for one in self._waiting if self._shape(one[0]) == shape][: self.size]
            taken = {answer for _, answer in batch}
            self._waiting = [one for one in self._waiting if one[1] not in taken]
        return batch

    def _answer(self, batch: Sequence[tuple[Input, Future[Output]]]) -> None:
        """A batch that fails is tried in halves, so that one bad input fails alone."""
        failure = self._try(batch)
        if failure is None:
            return
        if len(batch) == 1:
            batch[0][1].set_exception(failure)
            return
        half = (len(batch) + 1) // 2
        if isinstance(failure, _OutOfMemory):
            self.size = min(self.size, half)
        self._answer(batch[:half])
        self._answer(batch[half:])

    def _try(self, batch: Sequence[tuple[Input, Future[Output]]]) -> Exception | None:
        import torch

        try:
            outputs = self._run([given for given, _ in batch])
        except Exception as error:
            if not lacks_memory(error):
                return error
        else:
            for (_, answer), output in zip(batch, outputs, strict=True):
                answer.set_result(output)
            return None
        # Outside the handler, whose traceback holds the failed batch's tensors.
        torch.cuda.empty_cache()
        return _OutOfMemory(
            f"{self._runtime.device} has too little free memory for even one image. Stop other "
            "programs that use it, or choose a smaller preset or --device cpu."
        )


class _OutOfMemory(LabelwrightError):
    pass
