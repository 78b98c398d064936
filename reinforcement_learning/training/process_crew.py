"""Workers as processes on this machine."""

import contextlib
import ctypes
import multiprocessing
import traceback
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

from reinforcement_learning.errors import KitError
from reinforcement_learning.parallel import serve_parent
from reinforcement_learning.training.worker import Assignment, Delivery, Order, Worker, WorkerDied


class _Hand(NamedTuple):
    process: Any
    pipe: Connection
    weights: Any  # Shared memory. It is written only while the worker is idle, so it needs no lock.


class ProcessCrew:
    def __init__(self, weight_bytes: int) -> None:
        self._room = 2 * weight_bytes + 2**20
        self.hands: dict[int, _Hand] = {}

    def hire(self, number: int, assignment: Assignment) -> None:
        if number in self.hands:
            self._dismiss(number)
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        weights = context.RawArray(ctypes.c_char, self._room)
        process = context.Process(target=_serve, args=(assignment, theirs, weights), daemon=True)
        process.start()
        theirs.close()  # So that its death shows as the end of the pipe.
        self.hands[number] = _Hand(process, ours, weights)

    def send(self, number: int, order: Order, weights: bytes) -> None:
        if len(weights) > self._room:
            raise KitError("The policy's weights have more than doubled in size. Train it without --workers.")
        hand = self.hands[number]
        ctypes.memmove(hand.weights, weights, len(weights))
        with contextlib.suppress(OSError):  # `receive` reports its death.
            hand.pipe.send((order, len(weights)))

    def wait(self, numbers: list[int], seconds: float) -> list[int]:
        ready = wait([self.hands[number].pipe for number in numbers], seconds)
        return [number for number in numbers if self.hands[number].pipe in ready]

    def receive(self, number: int) -> Delivery:
        try:
            reply = self.hands[number].pipe.recv()
        except (EOFError, OSError) as error:
            raise WorkerDied from error
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        for number in list(self.hands):
            self._dismiss(number)

    def _dismiss(self, number: int) -> None:
        hand = self.hands.pop(number)
        hand.process.kill()
        hand.process.join()
        hand.pipe.close()


def _serve(assignment: Assignment, pipe: Connection, weights: Any) -> None:
    serve_parent()
    try:
        worker = Worker(assignment)
        while True:
            order, size = pipe.recv()
            pipe.send(worker.fill(order, weights[:size]))
    except (EOFError, ConnectionError):
        return
    except Exception as error:
        pipe.send(error if isinstance(error, KitError) else RuntimeError(traceback.format_exc()))
