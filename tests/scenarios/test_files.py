import io
import os
import pickle
import zipfile

import msgpack
import numpy as np
import pytest
from flatland.envs.persistence import RailEnvPersister

from reinforcement_learning import KitError
from reinforcement_learning.scenarios import env_files
from reinforcement_learning.scenarios.env_files import EnvFile, find_env_files
from reinforcement_learning.scenarios.metadata import read_metadata
from reinforcement_learning.scenarios.selection import EvaluationEpisodes
from tests.helpers import EAST, LINE, data_path, generate_env, save_env


@pytest.fixture
def env_file(tmp_path):
    return save_env(generate_env(seed=1, malfunction_interval=50), tmp_path / "env.pkl")


def history(env):
    steps = []
    for _ in range(60):
        rewards = env.step(dict.fromkeys(env.get_agent_handles(), 2))[1]
        steps.append([(a.current_configuration, a.state, rewards[a.handle]) for a in env.agents])
        if env.dones["__all__"]:
            break
    return steps


def rewritten(path, **changes):
    path.write_bytes(pickle.dumps({**pickle.loads(path.read_bytes()), **changes}))
    return path


@pytest.mark.parametrize(
    "name", ["ecml2026/level_0_scenario_1.pkl", "scenarios/olten.pkl", "scenarios/Test_2_Level_0.pkl"]
)
def test_public_files_play_as_when_flatland_loads_them(name):
    assert history(EnvFile(data_path(name)).open()) == history(RailEnvPersister.load_new(data_path(name))[0])


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_every_pickle_protocol_loads(env_file, protocol):
    expected = history(EnvFile(env_file).open())
    env_file.write_bytes(pickle.dumps(pickle.loads(env_file.read_bytes()), protocol))
    assert history(EnvFile(env_file).open()) == expected


@pytest.mark.parametrize("suffix", [".mpk", ".pkl"])
def test_an_old_msgpack_file_without_a_step_limit_plays(tmp_path, suffix):
    old = {"grid": LINE.tolist(), "agents_static": [[(0, 1), EAST, (0, 9), False]]}
    (path := tmp_path / f"old{suffix}").write_bytes(msgpack.packb(old))
    env = EnvFile(path).open()
    history(env)
    assert (env._max_episode_steps, env.agents[0].arrival_time) == (100, 10)


def test_nested_folders_and_zips_with_strays_spaces_and_accents(tmp_path, env_file):
    folder = tmp_path / "mes scénarios"
    for name in ("Test 10/é.pkl", "Test 2/deep/b.PKL", "Test 2/deep/._b.pkl", "notes.txt"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"junk" if "._" in name else env_file.read_bytes())
    (folder / "stations.pkl").write_bytes(pickle.dumps({"train_stations": []}))
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.writestr("__MACOSX/a.pkl", b"junk")
        for path in folder.rglob("*"):
            archive.write(path, path.relative_to(folder))
    for path in (folder, tmp_path / "set.zip"):
        cases = EvaluationEpisodes(envs=path).cases()
        assert [source.episode_name(key) for source, key in cases] == ["Test 2/deep/b", "Test 10/é"]
        assert history(cases[1][0].open_env(cases[1][1], "default"))


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_an_unknown_class_is_refused_by_name_unless_the_file_is_trusted(env_file, tmp_path):
    rewritten(env_file, extra=MakesAFolder(tmp_path / "made"))
    with pytest.raises(KitError, match=r"mkdir.*--trust-files"):
        EnvFile(env_file).open()
    assert not (tmp_path / "made").exists()
    EnvFile(env_file, trusted=True).open()
    assert (tmp_path / "made").exists()


CONDITIONAL = "flatland.envs.malfunction_effects_generators.ConditionalMalfunctionEffectsGenerator"


@pytest.mark.parametrize(
    "inner",
    [
        {"cls": "this.Thing"},
        {"cls": CONDITIONAL, "specs": {"kwargs": {"condition": "this.Thing"}}},
        {"cls": CONDITIONAL, "specs": {"kwargs": {"condition_pkg": "this", "condition_cls": "Thing"}}},
        {"cls": CONDITIONAL, "specs": {"args": [1, 1, 1, None, None, "this.Thing"]}},
    ],
)
def test_names_inside_effects_generators_are_checked(env_file, inner):
    outer = {
        "cls": "flatland.core.effects_generator.MultiEffectsGeneratorWrapped",
        "specs": {"args": [inner]},
    }
    with pytest.raises(KitError, match=r"this\.Thing.*--trust-files"):
        EnvFile(rewritten(env_file, effects_generator=outer)).open()


def test_a_pickle_hidden_in_a_msgpack_array_is_refused(tmp_path):
    hidden = np.array([MakesAFolder(tmp_path / "made")], object)
    (tmp_path / "env.mpk").write_bytes(msgpack.packb({"grid": hidden}))
    with pytest.raises(KitError, match="--trust-files"):
        EnvFile(tmp_path / "env.mpk").open()
    assert not (tmp_path / "made").exists()


def test_limits_are_refused_before_the_file_is_built(env_file, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "set.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("big.pkl", bytes(10**6))
    with pytest.raises(KitError, match="1001 cells"):
        EnvFile(rewritten(env_file, grid=[[0] * 1001])).open()
    with pytest.raises(KitError, match="10001 trains"):
        EnvFile(rewritten(env_file, grid=[[0]], agents=[None] * 10_001)).open()
    monkeypatch.setattr(env_files, "MOST_BYTES", 10**5)
    with pytest.raises(KitError, match="limit is 1 GB"):
        find_env_files(tmp_path / "set.zip")


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:500], lambda data: b"hello", lambda data: pickle.dumps([1])],
)
def test_a_broken_file_is_one_line_that_names_it(env_file, refusal, damage):
    env_file.write_bytes(damage(env_file.read_bytes()))
    assert str(env_file) in refusal("evaluate", "random", "--envs", env_file)


def test_trains_off_the_map_are_one_line(env_file, refusal):
    assert str(env_file) in refusal(
        "evaluate", "random", "--envs", rewritten(env_file, grid=[[0, 0], [0, 0]])
    )


def test_a_file_that_is_too_old_says_so():
    with pytest.raises(KitError, match="Flatland 2, whose rules differ"):
        EnvFile(data_path("scenarios/test_env_loop.pkl")).open()


METADATA = """test_id,env_id,n_agents,x_dim,y_dim,n_cities,seed,grid_mode,speed_ratios
Test_0,Level_0,3,30,25,2,42,False,"{1.0: 0.5, 0.5: 0.5}"
Test_0,Level_1,3,30,25,2,43,False,"{1.0: 0.5, 0.5: 0.5}"
"""


def with_index_column(text):
    return "".join(f"{index - 1 if index else ''},{line}" for index, line in enumerate(io.StringIO(text)))


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace(",", ";").replace("; 0.5", ", 0.5").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n\r\n,,,\r\n").encode("utf-16"),
        lambda text: f"Mes scénarios\n\n{text}".encode("cp1252"),
        lambda text: (
            text.replace("test_id,env_id,n_agents", "Test ID, ENV_ID ,N_Agents")
            .replace("False", "FALSE")
            .encode()
        ),
        lambda text: with_index_column(text.replace(",30,", ",30.0,").replace(",25,", ",2.5E+01,")).encode(),
    ],
)
def test_metadata_is_read_as_people_save_it(tmp_path, save):
    (tmp_path / "metadata.csv").write_bytes(save(METADATA))
    (source,) = read_metadata(tmp_path / "metadata.csv")
    assert (source.name, source.train_count, source.recipe.width, source.recipe.height) == (
        "Test_0",
        3,
        30,
        25,
    )
    assert source.listed == (("Level_0", 42), ("Level_1", 43))
    assert source.speed_shares == ((1, 0.5), (0.5, 0.5))
    assert not source.recipe.grid_mode


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("{1.0: 0.5, 0.5: 0.5}", "dict([(1.0, 1.0)])", "line 2: speed_ratios"),
        (",3,", ",-3,", "n_agents is '-3'"),
        (",30,", ",5000,", "from 1 to 1000"),
        ("grid_mode", "grid_mdoe", "Did you mean 'grid_mode'"),
        ("n_agents", "n_agnets", "Did you mean 'n_agents'"),
        (",30,25,", ",9,9,", "No map fits"),
    ],
)
def test_wrong_metadata_names_its_cause(tmp_path, refusal, old, new, cause):
    (tmp_path / "metadata.csv").write_text(METADATA.replace(old, new))
    assert cause in refusal("evaluate", "random", "--envs", tmp_path / "metadata.csv", "--processes", 1)


def test_the_associations_metadata_reads_as_fifteen_tests():
    sources = read_metadata(data_path("scenarios/metadata.csv"))
    assert [source.fixed_levels for source in sources] == [10] * 15


def test_tests_of_a_folder_go_by_their_names(tmp_path, env_file):
    for name in ("Test_4/Level_0", "Test_4/Level_1", "Test_8/Level_0"):
        (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "set" / f"{name}.pkl").write_bytes(env_file.read_bytes())
    cases = EvaluationEpisodes(envs=tmp_path / "set", tests="4").cases()
    assert [source.episode_name(key) for source, key in cases] == ["Test_4/Level_0", "Test_4/Level_1"]
    with pytest.raises(KitError, match="Choose from 4, 8"):
        EvaluationEpisodes(envs=tmp_path / "set", tests="5").cases()
