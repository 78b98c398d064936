"""Workers as Ray actors, on a cluster or on an embedded Ray."""

import logging
import math
import os
from importlib import import_module
from typing import Any

from reinforcement_learning.common.imports import replaced
from reinforcement_learning.errors import KitError, first_line
from reinforcement_learning.training.workers.worker import Request, Result, Worker, WorkerDied, WorkerSpec


def start_ray(address: str = "local") -> Any:
    """Returns the `ray` module. A local Ray listens on loopback only, and contacts nobody."""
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
                replaced(import_module("ray._private.node").Node, "start_api_server", lambda *_, **__: None),
                replaced(import_module("ray._private.ray_constants"), "ENABLE_RAY_CLUSTER", False),
            ):
                ray.init(
                    "local", include_dashboard=False, object_store_memory=2**28, logging_level=logging.ERROR
                )
        else:
            ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError, AttributeError, ImportError) as error:
        raise KitError(
            f"Cannot use Ray at {address} ({first_line(error)}). Check --ray, or leave it out."
        ) from error
    return ray


def share_for_each(workers: int, units: float) -> float:
    """Of a core or a card. Ray splits no share over two, and waits for ever for one that does not fit."""
    return 100 // math.ceil(workers / int(units)) / 100 if units >= 1 else 0.0


class RayWorker:
    def __init__(self, ray: Any, spec: WorkerSpec, devices: list[str]) -> None:
        """`devices` has that of every worker in the run."""
        resources, gpus = ray.cluster_resources(), 0.0
        cpus = share_for_each(len(devices), resources.get("CPU", 0))
        if spec.config.worker_device.startswith("cuda"):
            on_gpu = sum(device.startswith("cuda") for device in devices)
            if not (gpus := share_for_each(on_gpu, resources.get("GPU", 0))):
                raise KitError("Ray has too few graphics cards for these workers. Leave out --worker-device.")
        self._ray, self.actor = ray, ray.remote(num_cpus=cpus, num_gpus=gpus)(Worker).remote(spec)

    def serve(self, request: Request) -> Result:
        errors = self._ray.exceptions
        try:
            return self._ray.get(self.actor.serve.remote(request))
        except errors.RayTaskError as error:
            raise (error.cause if isinstance(error.cause, KitError) else error) from None
        except errors.RayError as error:
            raise WorkerDied from error

    def close(self) -> None:
        self._ray.kill(self.actor)
