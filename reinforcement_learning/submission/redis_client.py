"""The client of flatland-rl's Redis evaluator."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

import redis
from flatland.evaluators.client import TimeoutException

from reinforcement_learning.errors import KitError, first_line, logger
from reinforcement_learning.stock.client import Client
from reinforcement_learning.stock.internals import forget_other_maps
from reinforcement_learning.submission.entry import SubmissionObservation, SubmissionPolicy


def main() -> None:
    # argparse, because a bundle should not need more packages than playing does.
    parser = argparse.ArgumentParser(
        description="Play the POLICY in FLATLAND_KIT_POLICY for the Redis evaluator."
    )
    parser.add_argument("--host", default=os.environ.get("redis_ip", "127.0.0.1"))  # noqa: SIM112
    parser.add_argument("--port", type=int, default=6379)
    tests = os.environ.get("AICROWD_TESTS_FOLDER")
    parser.add_argument("--tests", default=tests, help="the evaluator's test folder")
    arguments = parser.parse_args()
    try:
        print(submit(arguments.host, arguments.port, arguments.tests))
    except KitError as error:
        sys.exit(f"error: {error}")


def submit(host: str, port: int, tests: str | None) -> dict[str, Any]:
    if tests and not Path(tests).is_dir():
        raise KitError(f"{tests} is no folder. Give the evaluator's test folder as --tests.")
    policy = SubmissionPolicy(under_redis=True)  # Loads and compiles before the evaluator's clock starts.
    try:
        logger.info(f"Waiting for the evaluator on {host}:{port}.")
        client = Client(test_env_folder=tests, remote_host=host, remote_port=port)
        while _play_next_episode(client, policy):
            pass
        while True:
            try:
                return client.submit()
            except TimeoutException:
                continue  # Each time-out that is still queued raises once.
    except redis.RedisError as error:
        raise KitError(
            f"No Redis at {host}:{port} ({first_line(error)}). Check --host and --port."
        ) from error
    except Exception as error:
        if type(error) is not Exception:  # The client reports the evaluator's refusals as bare exceptions.
            raise
        raise KitError(f"The evaluation failed: {' '.join(str(error).split())}") from error


def _play_next_episode(client: Client, policy: SubmissionPolicy) -> bool:
    """False when there is none left."""
    try:
        forget_other_maps()
        observations, _ = client.env_create(SubmissionObservation())
        if not observations:
            return False
        done = {"__all__": False}
        while not done["__all__"]:
            observations, _, done, _ = client.env_step(policy.act_many(list(observations), observations))
    except TimeoutException as error:
        logger.warning(
            f"The evaluator reports a time-out ({error}). That episode scores 0; going on with the next."
        )
    return True
