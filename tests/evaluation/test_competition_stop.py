import json
from types import SimpleNamespace

import pytest

from reinforcement_learning.evaluation.results import competition_stop


def episodes(*rows):
    return [
        SimpleNamespace(test=test, episode=name, arrived=arrived, score=0.5) for test, name, arrived in rows
    ]


def test_it_stops_after_the_first_test_with_under_a_quarter_arrived():
    played = episodes(("A", "1", 0.5), ("A", "2", 0.0), ("B", "1", 0.3), ("B", "2", 0.1), ("C", "1", 0.0))
    assert competition_stop(played[:2]) is None
    assert competition_stop(played) == ("B", pytest.approx(0.2), 2.0, 2.5)


def test_ecml_files_in_one_folder_count_by_their_level():
    played = episodes(*(("folder", f"level_{n // 2}_scenario_{n % 2}", float(n < 2)) for n in range(6)))
    assert competition_stop(played) == ("level_1", 0.0, 2.0, 3.0)


def test_the_table_the_json_and_the_report_say_so(kit, tmp_path):
    files = ("--json", tmp_path / "out.json", "--report", tmp_path / "out.html")
    printed = kit(
        "evaluate",
        "tests.training.user_classes:Holds",
        "shortest-path",
        "--suite",
        "quick",
        "--levels",
        1,
        *files,
    )
    assert printed.count("would have stopped after Test_0") == 1
    assert (tmp_path / "out.html").read_text().count("would have stopped after Test_0") == 1
    stopped, finished = json.loads((tmp_path / "out.json").read_text())["policies"]
    assert (stopped["competition_stop"]["test"], finished["competition_stop"]) == ("Test_0", None)
