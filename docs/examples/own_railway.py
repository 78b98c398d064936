"""A railway of your own: a single line with a passing loop, and a timetable. Plan it, and train on it."""

from pathlib import Path

import numpy as np
from flatland.core.env_observation_builder import DummyObservationBuilder
from flatland.envs.grid.rail_env_grid import RailEnvTransitionsEnum as Piece
from flatland.envs.line_generators import Line
from flatland.envs.malfunction_generators import MalfunctionParameters, ParamMalfunctionGen
from flatland.envs.persistence import RailEnvPersister
from flatland.envs.rail_env import RailEnv
from flatland.envs.rail_generators import rail_from_grid_transition_map
from flatland.envs.rail_grid_transition_map import RailGridTransitionMap
from flatland.envs.rail_trainrun_data_structures import Waypoint
from flatland.envs.timetable_utils import Timetable

from reinforcement_learning import Planner, evaluate, replay, train

MAP = (
    "     ┌────┐     ",
    "╶────┤    ├────╴",
    "     └────┘     ",
)
PIECES = {
    " ": Piece.empty,
    "─": Piece.horizontal_straight,
    "╶": Piece.dead_end_from_east,
    "╴": Piece.dead_end_from_west,
    "┌": Piece.right_turn_from_south,
    "┐": Piece.right_turn_from_west,
    "┘": Piece.right_turn_from_north,
    "└": Piece.right_turn_from_east,
    "┤": Piece.symmetric_switch_from_west,
    "├": Piece.symmetric_switch_from_east,
}
EAST, WEST = 1, 3
A, B, PLATFORMS = (1, 1), (1, 14), ((0, 7), (2, 7))  # As (row, column).
# Origin, heading, target, speed, and the steps at which it may depart, calls in the loop, and is due.
TRAINS = (
    (A, EAST, B, 1.0, 2, 12, 26),
    (B, WEST, A, 1.0, 2, 12, 26),
    (A, EAST, B, 0.5, 20, 42, 66),
    (B, WEST, A, 1.0, 30, 42, 56),
)


def make_railway() -> RailEnv:
    grid = np.array([[PIECES[letter] for letter in row] for row in MAP], np.uint16)
    height, width = grid.shape
    # For each train a list of calls, and for each call the places that serve it.
    waypoints = {
        handle: [
            [Waypoint(origin, heading)],
            [Waypoint(platform, heading) for platform in PLATFORMS],
            [Waypoint(target, heading)],
        ]
        for handle, (origin, heading, target, *_) in enumerate(TRAINS)
    }
    timetable = Timetable(
        earliest_departures=[[departs, calls + 1, None] for *_, departs, calls, _ in TRAINS],
        latest_arrivals=[[None, calls, due] for *_, calls, due in TRAINS],
        max_episode_steps=100,
    )
    env = RailEnv(
        width,
        height,
        rail_generator=rail_from_grid_transition_map(RailGridTransitionMap(width, height, grid=grid)),
        line_generator=lambda *_: Line(waypoints, [train[3] for train in TRAINS]),
        timetable_generator=lambda *_: timetable,
        number_of_agents=len(TRAINS),
        malfunction_generator=ParamMalfunctionGen(MalfunctionParameters(1 / 200, 2, 6)),
        obs_builder_object=DummyObservationBuilder(),
    )
    env.reset(random_seed=0)
    return env


def main(out: Path = Path("runs/own-railway"), decisions: int = 100_000) -> dict[str, float]:
    out.mkdir(parents=True)
    RailEnvPersister.save(make_railway(), str(file := out / "railway.pkl"))
    for call in Planner().timetable(make_railway()):
        print(call["train"], call["kind"], call["planned_arrival"], call["planned_departure"])
    replay("planner", envs=file, out=out / "times.csv")

    run = train(envs=file, decisions=decisions, final_levels=0, out=out / "run")
    scores = {
        row["policy"]: row["score"] for row in evaluate([run / "best.pt", "planner", "random"], envs=file)
    }
    print(scores)
    return scores


if __name__ == "__main__":
    main()
