import numpy as np
import pytest

from reinforcement_learning import KitError
from reinforcement_learning.railway.episode import UNREACHABLE
from reinforcement_learning.scenarios.selection import EpisodeSettings, EvaluationEpisodes
from reinforcement_learning.scenarios.sources import EpisodeKey, Purpose
from reinforcement_learning.stock.mirror import Mirror
from tests.helpers import data_path


def dense(tests, **flags):
    return EpisodeSettings(
        suite="ecml2026-dense", ecml_folder=data_path("ecml2026"), tests=tests, **flags
    ).sources()[0]


def draw(source, level, seed=0):
    return source.draw_episode(EpisodeKey(Purpose.TRAINING, level, seed), "ecml2026")


def figures(episode):
    trains = episode.trains
    times = (
        (trains["latest_arrival"] - trains["earliest_departure"]).mean(),
        trains["earliest_departure"].max() + 1,
    )
    return len(trains), len(episode.stops) / len(trains), *times, episode.clock[0].step_limit


@pytest.mark.slow
@pytest.mark.parametrize(("test", "scenario"), [(0, 4), (1, 3), (3, 5)])
def test_it_resembles_the_files_that_follow_the_same_rules(test, scenario):
    file = data_path(f"ecml2026-dense/level_{test}_scenario_{scenario}.pkl")
    ((source, key),) = EvaluationEpisodes(envs=file).cases()
    theirs, source = source.draw_episode(key, "ecml2026"), dense(str(test))
    ours = [draw(source, scenario - 1, seed) for seed in range(4)]
    assert np.mean([figures(episode) for episode in ours], axis=0) == pytest.approx(figures(theirs), rel=0.35)
    assert len({len(episode.stops) for episode in ours}) > 1
    assert len(ours[0].trains) == len(theirs.trains)
    assert (ours[0].stops["onward"] < UNREACHABLE).all()
    assert sorted(ours[0].disruptions.tolist()) == sorted(theirs.disruptions.tolist())


def test_both_engines_get_the_same_timetable():
    source, key = dense("3"), EpisodeKey(Purpose.EVALUATION, 0)
    stock, drawn = Mirror(source.open_env(key, "ecml2026")).episode, source.draw_episode(key, "ecml2026")
    for field in ("earliest_departure", "latest_arrival"):
        assert stock.trains[field].tolist() == drawn.trains[field].tolist()
        assert stock.stops[field].tolist() == drawn.stops[field].tolist()


def test_flags_choose_the_scene_and_the_number_of_trains():
    source = dense("6", scene=1, trains=40)
    episode = draw(source, 4)
    assert len(episode.trains) == source.train_count == 40
    assert len(set(episode.trains[["start", "goal"]].tolist())) <= 8
    assert episode.nodes["column"][episode.trains["start"]].min() > 60
    with pytest.raises(KitError, match="scenes 1 to 5"):
        dense("0", scene=6)
    with pytest.raises(KitError, match="--scene does nothing"):
        EpisodeSettings(scene=1).sources()
