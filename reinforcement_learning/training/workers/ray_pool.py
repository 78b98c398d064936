"""Workers as Ray actors, on a cluster or on an embedded Ray."""

import logging
import os
from typing import Any
from unittest import mock

from reinforcement_learning.errors import KitError, first_line
from reinforcement_learning.training.workers.worker import Request, Result, Worker, WorkerDied, WorkerSpec


def connect(address: str) -> Any:
    """Returns the `ray` module. An embedded Ray listens on loopback only, and contacts nobody."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local":
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On every system, this means "use loopback".
        os.environ.setdefault("RAY_worker_niceness", "0")  # Or any other busy program starves the workers.
    try:
        import ray
    except ImportError as error:
        raise KitError("--ray needs Ray. Install flatland-kit with its extra: [ray].") from error
    try:
        if address == "local":
            # Even with dashboard and statistics off, Ray starts a server that asks cloud metadata
            # addresses where it runs. There is no setting against that, so do not let it start.
            with (
                mock.patch("ray._private.node.Node.start_api_server"),
                mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
            ):
                ray.init(
                    "local", include_dashboard=False, object_store_memory=2**28, logging_level=logging.ERROR
                )
        else:
            ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError, AttributeError) as error:
        raise KitError(
            f"Cannot use Ray at {address} ({first_line(error)}). Check --ray, or leave it out."
        ) from error
    return ray


class _RemoteWorker:
    """Builds its worker with the first request, so that a fault there is reported and is not a death."""

    def __init__(self, spec: WorkerSpec) -> None:
        self._spec = spec
        self._worker: Worker | None = None

    def serve(self, request: Request, weights: bytes) -> Result:
        self._worker = self._worker or Worker(self._spec)
        return self._worker.serve(request, weights)


class RayPool:
    def __init__(self, address: str, devices: list[str]) -> None:
        """`devices` has one for each worker."""
        self._ray = connect(address)
        self._on_gpu = [device.startswith("cuda") for device in devices]
        # Ask for less than a core each rather than wait for ever on a small cluster.
        resources = self._ray.cluster_resources()
        cpus, self._gpus = (
            min(int(100 * resources.get(kind, 0) / max(users, 1)) / 100, 1)
            for kind, users in (("CPU", len(devices)), ("GPU", sum(self._on_gpu)))
        )
        self._actor_class = self._ray.remote(num_cpus=cpus)(_RemoteWorker)
        self._actors: dict[int, Any] = {}
        self._replies: dict[int, Any] = {}

    def start(self, number: int, spec: WorkerSpec) -> None:
        self._actors[number] = self._actor_class.options(num_gpus=self._gpus * self._on_gpu[number]).remote(
            spec
        )

    def send(self, number: int, request: Request, weights: bytes) -> None:
        self._replies[number] = self._actors[number].serve.remote(request, weights)

    def wait(self, numbers: list[int], seconds: float) -> list[int]:
        replies = [self._replies[number] for number in numbers]
        self._ray.wait(replies, timeout=seconds)
        ready, _ = self._ray.wait(replies, num_returns=len(replies), timeout=0)
        return [number for number in numbers if self._replies[number] in ready]

    def receive(self, number: int) -> Result:
        errors = self._ray.exceptions
        try:
            return self._ray.get(self._replies.pop(number))
        except errors.RayTaskError as error:
            raise (error.cause if isinstance(error.cause, KitError) else error) from None
        except errors.RayError as error:
            raise WorkerDied from error

    def close(self) -> None:
        self._ray.shutdown()
