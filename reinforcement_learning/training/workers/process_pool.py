"""Workers as processes on this machine."""

import contextlib
import ctypes
import multiprocessing
import traceback
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from reinforcement_learning.errors import KitError
from reinforcement_learning.parallel import main_hidden, serve_parent
from reinforcement_learning.training.workers.worker import Request, Result, Worker, WorkerDied, WorkerSpec


class _Process(NamedTuple):
    process: Any
    pipe: Connection
    weights: Any  # Shared memory. It is written only while the worker is idle, so it needs no lock.
    reader: ThreadPoolExecutor  # So that a worker that stalls in the middle of a reply holds up nobody.


class ProcessPool:
    def __init__(self, weight_bytes: int) -> None:
        self._room = 2 * weight_bytes + 2**20
        self.workers: dict[int, _Process] = {}
        self._replies: dict[int, Future[Result | Exception]] = {}

    def start(self, number: int, spec: WorkerSpec) -> None:
        if number in self.workers:
            self._stop(number)
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        weights = context.RawArray(ctypes.c_char, self._room)
        process = context.Process(target=_serve, args=(spec, theirs, weights), daemon=True)
        # It needs the user's script only if that defines a class or a function of this run.
        with (
            contextlib.nullcontext()
            if "__main__:" in str(spec.config) + str(spec.learner_config)
            else main_hidden()
        ):
            process.start()
        theirs.close()  # So that its death shows as the end of the pipe.
        self.workers[number] = _Process(process, ours, weights, ThreadPoolExecutor(1))

    def send(self, number: int, request: Request, weights: bytes) -> None:
        if len(weights) > self._room:
            raise KitError("The policy's weights have more than doubled in size. Train it without --workers.")
        worker = self.workers[number]
        ctypes.memmove(worker.weights, weights, len(weights))
        with contextlib.suppress(OSError):  # `receive` reports its death.
            worker.pipe.send((request, len(weights)))
        self._replies[number] = worker.reader.submit(worker.pipe.recv)

    def wait(self, numbers: list[int], seconds: float) -> list[int]:
        wait([self._replies[number] for number in numbers], seconds, FIRST_COMPLETED)
        return [number for number in numbers if self._replies[number].done()]

    def receive(self, number: int) -> Result:
        try:
            reply = self._replies.pop(number).result()
        except (EOFError, OSError) as error:
            raise WorkerDied from error
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        for number in list(self.workers):
            self._stop(number)

    def _stop(self, number: int) -> None:
        worker = self.workers.pop(number)
        worker.process.kill()
        worker.process.join()
        worker.reader.shutdown()
        worker.pipe.close()


def _serve(spec: WorkerSpec, pipe: Connection, weights: Any) -> None:
    serve_parent()
    try:
        worker = Worker(spec)
        while True:
            request, size = pipe.recv()
            pipe.send(worker.serve(request, weights[:size]))
    except (EOFError, ConnectionError):
        return
    except Exception as error:
        pipe.send(error if isinstance(error, KitError) else RuntimeError(traceback.format_exc()))
