"""A worker as a process on this machine."""

import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

from reinforcement_learning.common.processes import SPAWN, serve_parent, starting_children
from reinforcement_learning.errors import KitError
from reinforcement_learning.training.workers.worker import Request, Result, Worker, WorkerDied, WorkerSpec


class ProcessWorker:
    def __init__(self, spec: WorkerSpec) -> None:
        self._pipe, theirs = SPAWN.Pipe()
        self.process = SPAWN.Process(target=_serve, args=(spec, theirs), daemon=True)
        # The run keeps no copy of a reward class or a teacher, which the user's script may define.
        others = f"{spec.config.rewards} {getattr(spec.policy.config, 'teacher', '')}"
        with starting_children(need_script="__main__:" in others):
            self.process.start()
        theirs.close()  # So that its death shows as the end of the pipe.

    def serve(self, request: Request) -> Result:
        try:
            self._pipe.send(request)
            reply = self._pipe.recv()
        except (EOFError, OSError) as error:
            raise WorkerDied from error
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        self.process.kill()
        self.process.join()


def _serve(spec: WorkerSpec, pipe: Connection) -> None:
    serve_parent()
    worker = Worker(spec)
    with suppress(EOFError, ConnectionError):  # The learner has gone.
        while True:
            request = pipe.recv()
            try:
                reply: Result | Exception = worker.serve(request)
            except Exception as error:
                reply = error if isinstance(error, KitError) else RuntimeError(traceback.format_exc())
            pipe.send(reply)
