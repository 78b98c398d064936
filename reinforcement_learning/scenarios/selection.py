"""The flags that choose episodes, shared by every command."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from pydantic import Field

from reinforcement_learning.common.settings import Count, PositiveCount, Settings
from reinforcement_learning.errors import KitError, suggestion, warn_once
from reinforcement_learning.railway.malfunction_draws import Script
from reinforcement_learning.scenarios.ecml.competition_map import CompetitionMap
from reinforcement_learning.scenarios.ecml.dense import dense_suite
from reinforcement_learning.scenarios.ecml.easy import easy_suite
from reinforcement_learning.scenarios.env_files import MOST_CITIES, find_env_files
from reinforcement_learning.scenarios.metadata import read_metadata
from reinforcement_learning.scenarios.sources import (
    MOST_LEVELS,
    Case,
    EpisodeKey,
    FileSource,
    Purpose,
    Source,
)
from reinforcement_learning.scenarios.suites import GENERATED_SUITES, generated_suite, own_test
from reinforcement_learning.stock.breakdowns import Breakdowns
from reinforcement_learning.stock.reader import MOST_STEPS
from reinforcement_learning.stock.reward_classes import new_rewards

LEVELS_PER_SEED = 1000
ECML_SUITES = EASY, DENSE = ("ecml2026", "ecml2026-dense")
OWN_TEST = ("trains", "size", "cities")


class EpisodeSettings(Settings):
    suite: str | None = None
    """flatland3 (the default), flatland3-disrupted, quick, starter, ecml2026-dense, ecml2026, or several."""
    ecml_folder: Path | None = None
    """For the last two: the folder with level_0_scenario_1.pkl and stations.pkl."""
    tests: str | None = None
    """Which tests, such as 0-8 or 0,2,4. By default all, or 0-8,11 when training on flatland3."""
    envs: Path | None = None
    """In place of a suite: an environment file, a folder, a zip or tar file, or a metadata.csv."""
    trains: PositiveCount | None = None
    """In place of a suite: one generated test with this many trains (20). Or those of ecml2026-dense."""
    size: str | None = None
    """Its width and height in cells, such as 40x60. By default 30x30."""
    cities: PositiveCount | None = Field(default=None, le=MOST_CITIES)
    """The most cities on its maps. By default 3."""
    scene: PositiveCount | None = None
    """For ecml2026-dense: the region of the map, 1 to 5. By default scenario k has scene k."""
    breakdown_interval: Count | None = Field(default=None, le=10**9)
    """Mean steps between a train's breakdowns, in place of the suite's or the file's. 0 means none."""
    breakdown: str | None = None
    """Scripted ones, with commas between them. 3@100+30 makes train 3 stand from step 100 to step 130."""
    rewards: str | None = None
    """default, ecml2026, or a flatland-rl reward class as module:Class. The ECML suites bring their own."""
    trust_files: bool = False
    """Run the code in a run folder that your kit did not write, and load environment files of any classes."""

    @property
    def suites(self) -> list[str]:
        return list(dict.fromkeys(name.strip() for name in (self.suite or "flatland3").split(",")))

    @property
    def is_ecml(self) -> bool:
        return any(name in ECML_SUITES for name in self.suites)

    @property
    def reward_name(self) -> str:
        return self.rewards or ("ecml2026" if self.is_ecml else "default")

    @property
    def is_own_test(self) -> bool:
        return bool(self.size is not None or self.cities or (self.trains and self.suites != [DENSE]))

    def origin(self) -> str:
        """Which tests these are, in words."""
        whole = (
            f"the test {self.sources()[0].name}"
            if self.is_own_test
            else str(self.envs or self.suite or "flatland3")
        )
        return (f"tests {self.tests} of {whole}" if self.tests else whole) + self._breakdowns_text()

    def _breakdowns_text(self) -> str:
        interval = self.breakdown_interval
        random = f"a breakdown every {interval:,} steps" if interval else "no random breakdowns"
        parts = [random] * (interval is not None) + [f"the scripted {self.breakdown}"] * bool(self.breakdown)
        return f", with {' and '.join(parts)}" if parts else ""

    def sources(self) -> list[Source]:
        breakdowns = Breakdowns(
            self.breakdown_interval, parse_script(self.breakdown) if self.breakdown else ()
        )
        last = max((handle for handle, *_ in breakdowns.script), default=-1)
        sources = self._chosen_sources()
        for source in sources:
            source.breakdowns = breakdowns
            if last >= (count := source.fewest_trains):
                raise KitError(
                    f"--breakdown names train {last}, but an episode of {source.name} has only the trains 0 "
                    f"to {count - 1}. Name one of those, or choose other episodes."
                )
        return sources

    def _chosen_sources(self) -> list[Source]:
        new_rewards(self.reward_name)  # Refuse a wrong name before any work is done.
        if self.suite and self.envs:
            raise KitError("Both --suite and --envs are given. Choose one.")
        if self.scene and self.suites != [DENSE]:
            raise KitError(f"--scene does nothing here. Leave it out, or use --suite {DENSE}.")
        if self.ecml_folder and not self.is_ecml:
            warn_once(f"--ecml-folder does nothing here. It is for the suites {EASY} and {DENSE}.")
        if self.is_own_test:
            if self.suite or self.envs or self.tests:
                raise KitError(
                    "--trains, --size and --cities make one test of your own. Leave out --suite, --envs and "
                    "--tests."
                )
            return [own_test(self.trains, self.size, self.cities)]
        sources = self._from_path(self.envs) if self.envs else self._from_suites()
        if self.tests is None:
            return sources
        names = list(dict.fromkeys(source.name for source in sources))
        # Test_4 is number 4 wherever it stands. Other names count from 0.
        matches = [re.fullmatch(r"(?:.*/)?Test_(\d+)", name) for name in names]
        numbers = [int(match[1]) for match in matches if match] if all(matches) else list(range(len(names)))
        wanted = parse_tests(self.tests, max(numbers) + 1)
        if absent := sorted(set(wanted) - set(numbers)):
            raise KitError(
                f"There is no test {absent[0]}. Choose from {', '.join(map(str, sorted(numbers)))}."
            )
        chosen = {name for name, number in zip(names, numbers, strict=True) if number in wanted}
        return [source for source in sources if source.name in chosen]

    def _from_suites(self) -> list[Source]:
        suites = {name: self._from_suite(name) for name in self.suites}
        if self.is_ecml and not self.rewards and suites.keys() - ECML_SUITES:
            raise KitError(f"The suites {self.suite} have different rewards. Choose one with --rewards.")
        for name, sources in suites.items() if len(suites) > 1 else ():
            for source in sources:
                source.name = f"{name}/{source.name}"
        # Test by test, so that a curriculum begins with the first of each.
        return [source for row in zip_longest(*suites.values()) for source in row if source]

    def _from_suite(self, name: str) -> list[Source]:
        names = [*GENERATED_SUITES, *ECML_SUITES]
        if name not in names:
            raise KitError(
                f"Unknown suite {name!r}.{suggestion(name, names)} Choose from {', '.join(names)}."
            )
        if name in GENERATED_SUITES:
            return generated_suite(name)
        track = CompetitionMap(self.ecml_folder, self.trust_files)
        return dense_suite(track, self.scene, self.trains) if name == DENSE else easy_suite(track)

    def _from_path(self, path: Path) -> list[Source]:
        if path.suffix.lower() in (".csv", ".tsv"):
            return read_metadata(path, self.trust_files)
        sources: list[Source] = []
        for file in find_env_files(path, self.trust_files):
            inner = Path(str(file)).relative_to(path if Path(str(file)) != path else path.parent)
            group = inner.parent.as_posix() if inner.parent.name else path.stem.removesuffix(".tar")
            sources.append(FileSource(file, group, inner.with_suffix("").as_posix()))
        return sources


class EvaluationEpisodes(EpisodeSettings):
    levels: PositiveCount | None = Field(default=None, le=10_000)
    """Episodes of each test, by default the suite's own number. With --envs, how often each is played."""
    seed: Count = 0
    """Another number gives other episodes of a suite, and other draws of a file."""

    def cases(self) -> list[Case]:
        sources = self.sources()
        if self.seed * LEVELS_PER_SEED + (self.levels or 1) > MOST_LEVELS:
            raise KitError(
                f"--seed {self.seed} would repeat the episodes of a lower one. "
                f"Give at most {(MOST_LEVELS - (self.levels or 1)) // LEVELS_PER_SEED}."
            )
        if all(source.fixed_levels for source in sources):
            return self.with_draws(evaluation_cases(sources, None))
        return evaluation_cases(sources, self.levels, self.seed)

    def with_draws(self, fixed: Sequence[Case]) -> list[Case]:
        """Each episode as it is, and then with other breakdowns."""
        draws = [0, *(self.seed * LEVELS_PER_SEED + draw for draw in range(1, self.levels or 1))]
        if self.seed and len(draws) == 1:
            raise KitError(
                f"The episodes of {self.envs} are fixed. Leave out --seed, or give --levels for more draws."
            )
        if len(draws) > 1 and not any(source.has_breakdowns for source, _ in fixed):
            raise KitError(
                f"{self.envs} has no random breakdowns here, so all draws would be the same. Leave out "
                "--levels, or give a --breakdown-interval above 0."
            )
        return [(source, key._replace(draw=draw)) for source, key in fixed for draw in draws]

    def description(self) -> str:
        """Which episodes these are, for a caption."""
        suite = f"test {self.sources()[0].name}" if self.is_own_test else f"suite {self.suite or 'flatland3'}"
        origin = str(self.envs) if self.envs else f"{suite}, seed {self.seed}"
        return f"{origin}{f', tests {self.tests}' if self.tests else ''}{self._breakdowns_text()}"

    def case_named(self, name: str) -> Case:
        number = re.search(r"\d{1,9}$", name)
        named_level = int(number[0]) % MOST_LEVELS if number else 0
        known = {source.episode_name(key): (source, key) for source, key in self.cases()}
        for source in () if self.levels or self.seed else self.sources():
            for level in range(source.fixed_levels) if source.fixed_levels else [named_level]:
                key = EpisodeKey(Purpose.EVALUATION, level)
                known[source.episode_name(key)] = source, key
        fixed, _, draw = name.rpartition("/Draw_")
        if fixed in known and known[fixed][0].fixed_levels and re.fullmatch(r"\d{1,6}", draw):
            return known[fixed][0], known[fixed][1]._replace(draw=int(draw))
        if name not in known:
            hint = suggestion(name, known) or f" Write one like {next(iter(known))}."
            raise KitError(f"There is no episode {name!r} among those chosen.{hint}")
        return known[name]


def evaluation_cases(sources: list[Source], levels: int | None, seed: int = 0) -> list[Case]:
    cases: list[Case] = []
    for source in sources:
        if source.fixed_levels:
            taken = sum(other.name == source.name for other, _ in cases) if levels else 0
            numbers = range(min((levels or source.fixed_levels) - taken, source.fixed_levels))
        else:
            first = seed * LEVELS_PER_SEED
            numbers = range(first, first + (levels or source.default_levels))
        cases += [(source, EpisodeKey(Purpose.EVALUATION, level)) for level in numbers]
    return cases


def parse_script(text: str) -> Script:
    script = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,9})\s*@\s*(\d{1,9})\s*\+\s*(\d{1,9})\s*", part)
        if not match or not 0 < int(match[3]) <= MOST_STEPS:
            raise KitError(
                f"--breakdown cannot be {part!r}. Give TRAIN@STEP+STEPS, such as 3@100+30, with 1 to "
                f"{MOST_STEPS:,} steps."
            )
        script.append((int(match[1]), int(match[2]), int(match[3])))
    return tuple(script)


def parse_tests(text: str, count: int) -> list[int]:
    numbers: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d+)\s*(?:[-\u2013]\s*(\d+)\s*)?", part)
        if not match or not int(match[1]) <= int(match[2] or match[1]) < count:
            raise KitError(
                f"--tests cannot be {text!r}. Give numbers from 0 to {count - 1}, like 0-2 or 0,2."
            )
        numbers.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(numbers)
