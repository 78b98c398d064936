import os
import sys
import types

import numpy as np
import pytest
import torch
from torch import nn

from tests.helpers import PIN, SMALL_RUN, data_path, player_of


class DuelingQNetwork(nn.Module):
    """Laid out as the starter kit's, with unequal widths."""

    def __init__(self, numbers):
        super().__init__()
        self.numbers = numbers
        for tower, outputs in (("val", 1), ("adv", 5)):
            widths = [*(55, 12, 9, 7)[: len(numbers)], outputs]
            for index, number in enumerate(numbers):
                setattr(self, f"fc{number}_{tower}", nn.Linear(widths[index], widths[index + 1]))

    def forward(self, state):
        ends = []
        for tower in ("val", "adv"):
            *hidden, head = (getattr(self, f"fc{number}_{tower}") for number in self.numbers)
            features = state
            for layer in hidden:
                features = layer(features).relu()
            ends.append(head(features))
        return ends[0] + ends[1] - ends[1].mean()


@pytest.mark.parametrize("numbers", [(1, 2, 3), (1, 2, 4), (1, 2, 3, 4)])
@pytest.mark.parametrize("container", ["zip", "legacy", "local"])
def test_every_layout_and_container_gives_the_original_values(tmp_path, monkeypatch, numbers, container):
    network, path = DuelingQNetwork(numbers), tmp_path / "model.pth"
    with monkeypatch.context() as patch:
        module = types.ModuleType("reinforcement_learning.model")
        module.DuelingQNetwork = DuelingQNetwork
        patch.setitem(sys.modules, module.__name__, module)
        patch.setattr(DuelingQNetwork, "__module__", module.__name__)
        if container == "local":
            torch.save(network.state_dict(), f"{path}.local")
        else:
            torch.save(network, path, _use_new_zipfile_serialization=container == "zip")
    player = player_of(path)
    state = torch.rand(1, 55)
    assert player.builder.layout().options["max_depth"] == 1
    np.testing.assert_allclose(player.policy.outputs(state.numpy())[0], network(state).detach(), atol=1e-6)


def test_code_in_the_file_is_not_run(tmp_path, refusal):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save(MakesAFolder(), tmp_path / "model.pth")
    assert "model.pth" in refusal("inspect", tmp_path / "model.pth")
    assert not (tmp_path / "made").exists()


@pytest.mark.slow
def test_a_public_checkpoint_evaluates_fine_tunes_and_bundles(kit, tmp_path):
    file = data_path("starter-kit/double_dueling_dqn_20000.pth")
    assert "tree of depth 2" in kit("evaluate", file, "--suite", "starter", "--levels", 1, "--processes", 1)
    kit(
        "train",
        *SMALL_RUN,
        "--load_policy",
        file,
        "--decisions",
        7000,
        "--evaluations",
        0,
        "--out",
        tmp_path / "run",
    )
    assert "tree of depth 2" in kit("inspect", tmp_path / "run")
    kit("bundle", file, *PIN, "--out", tmp_path / "bundle")
    assert "tree of depth 2" in kit("inspect", tmp_path / "bundle" / "policy.pt")


def test_a_size_that_fits_no_builder_is_said_to(refusal):
    message = refusal("evaluate", data_path("starter-kit/210122165109-5000.pth.local"), "--suite", "quick")
    assert "35 values" in message
    assert "--observation" in message
