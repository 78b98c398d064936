"""flatland-rl's Redis client, with names of its own for its channels."""

import uuid

from flatland.evaluators.client import FlatlandRemoteClient

from reinforcement_learning.stock.internals import private


class Client(FlatlandRemoteClient):
    def _generate_response_channel(self) -> str:
        """The stock client draws from `random`. That is reseeded for each episode, so names would repeat."""
        return f"{self.namespace}::{self.service_id}::response::{uuid.uuid4().hex}"


private(FlatlandRemoteClient, "_generate_response_channel")  # Overriding one that is gone would do nothing.
