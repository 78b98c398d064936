"""A test set's `metadata.csv`: one row for each episode, with the arguments that generate it."""

import csv
import io
import math
import re
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

from reinforcement_learning.common.files import TRUTH, plain_key, read_text
from reinforcement_learning.errors import KitError, suggestion
from reinforcement_learning.scenarios.env_files import LONGEST_SIDE, MOST_CITIES, MOST_TRAINS, EnvFile
from reinforcement_learning.scenarios.map_pool import MapRecipe
from reinforcement_learning.scenarios.sources import FileSource, GeneratedSource, Source
from reinforcement_learning.stock.reader import MOST_STEPS

_REQUIRED = ("n_agents", "x_dim", "y_dim", "n_cities", "seed")
# What flatland-rl's `env_generator` uses where a column is missing.
_DEFAULTS = {
    "max_rail_pairs_in_city": "4",
    "max_rails_between_cities": "2",
    "grid_mode": "False",
    "malfunction_duration_min": "20",
    "malfunction_duration_max": "50",
    "malfunction_interval": "540",
    "speed_ratios": "{1.0: 0.25, 0.5: 0.25, 0.33: 0.25, 0.25: 0.25}",
}
_UNUSED = ("test_id", "env_id", "n_envs_run")


class _Row:
    def __init__(self, path: Path, line: int, cells: dict[str, str]) -> None:
        self.header = list(cells)
        self.where, self.cells = f"{path}, line {line}", {**_DEFAULTS, **cells}

    def refuse(self, column: str, wanted: str) -> KitError:
        return KitError(f"{self.where}: {column} is {self.cells.get(column, '')!r}. Write {wanted}.")

    def whole(self, column: str, least: int = 0, most: int = 2**64) -> int:
        text = self.cells.get(column, "")
        # Not 1.000 or 1,000, which mean different numbers in different countries.
        plain = re.fullmatch(r"\+?\d+([.,]0{1,2})?|\d([.,]\d+)?[eE]\+?\d{1,2}", text)
        number = Decimal(text.replace(",", ".")) if plain else Decimal(-1)
        if not least <= number <= most or number != int(number):
            span = f"from {least} to {most}" if most < 2**64 else f"of at least {least}"
            raise self.refuse(column, f"a whole number {span}, without separators")
        return int(number)

    def truth(self, column: str) -> bool:
        if self.cells[column].lower() not in TRUTH:
            raise self.refuse(column, "True or False")
        return TRUTH[self.cells[column].lower()]

    def speed_shares(self) -> tuple[tuple[float, float], ...]:
        try:
            pairs = [pair.split(":") for pair in self.cells["speed_ratios"].strip("{}").split(",")]
            shares = tuple((float(speed), float(share)) for speed, share in pairs)
        except ValueError:
            shares = ()
        in_range = all(0 < speed <= 1 and share >= 0 for speed, share in shares)
        if not in_range or not math.isclose(sum(share for _, share in shares), 1, abs_tol=1e-8):
            raise self.refuse(
                "speed_ratios", "speeds up to 1 with shares that sum to 1, like {1.0: 0.5, 0.5: 0.5}"
            )
        return shares


def read_metadata(path: Path, trusted: bool = False) -> list[Source]:
    """The files beside it if they are there, and otherwise the episodes that its rows describe."""
    rows = _read_rows(path)
    names = [f"{row.cells['test_id']}/{row.cells['env_id']}" for row in rows]
    files = [path.parent / f"{name}.pkl" for name in names]
    if any(file.exists() for file in files):
        return [
            FileSource(EnvFile(file, trusted=trusted), row.cells["test_id"], name)
            for row, name, file in zip(rows, names, files, strict=True)
        ]
    columns = (*_REQUIRED, *_DEFAULTS)
    missing = [column for column in columns if column not in rows[0].header]
    for name in set(rows[0].header) - {*columns, *_UNUSED}:
        if hint := suggestion(name, missing):
            raise KitError(f"{path} has an unknown column {name!r}.{hint}")
    if needed := [column for column in _REQUIRED if column in missing]:
        raise KitError(f"{path} has no column {needed[0]!r}, and there is no {files[0]}. Add one of the two.")
    sources: list[GeneratedSource] = []
    for row in rows:
        source = _source_of(row, number=len(sources))
        if sources and replace(sources[-1], number=source.number, listed=source.listed) == source:
            source = replace(sources[-1], listed=sources.pop().listed + source.listed)
        sources.append(source)
    return list(sources)


def _source_of(row: _Row, number: int) -> GeneratedSource:
    recipe = MapRecipe(
        width=row.whole("x_dim", 1, LONGEST_SIDE),
        height=row.whole("y_dim", 1, LONGEST_SIDE),
        cities=row.whole("n_cities", 2, MOST_CITIES),
        rail_pairs_in_city=row.whole("max_rail_pairs_in_city", 1, LONGEST_SIDE),
        rails_between_cities=row.whole("max_rails_between_cities", 1, LONGEST_SIDE),
        grid_mode=row.truth("grid_mode"),
    )
    shortest = row.whole("malfunction_duration_min", 0, MOST_STEPS)
    return GeneratedSource(
        name=row.cells["test_id"],
        number=number,
        train_count=row.whole("n_agents", 1, MOST_TRAINS),
        recipe=recipe,
        malfunction_interval=row.whole("malfunction_interval"),
        malfunction_steps=(shortest, row.whole("malfunction_duration_max", shortest, MOST_STEPS)),
        speed_shares=row.speed_shares(),
        listed=((row.cells["env_id"], row.whole("seed")),),
    )


def _read_rows(path: Path) -> list[_Row]:
    text = read_text(path)
    for delimiter in ",;\t|":
        header: list[str] = []
        rows = []
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            names = [plain_key(cell) for cell in cells]
            if "test_id" in names and "env_id" in names:
                # The table of Flatland 3 has this name for the column.
                header = names if "seed" in names else ["seed" if n == "random_seed" else n for n in names]
            elif header and any(cells) and not cells[0].startswith("#"):
                row = _Row(path, reader.line_num, dict(zip(header, cells, strict=False)))
                named = max(index for index, name in enumerate(header) if name) + 1
                if len(cells) < named or any(cells[len(header) :]):
                    raise KitError(
                        f"{row.where} has {len(cells)} cells, not {named}. Mend or remove that line."
                    )
                for column in ("test_id", "env_id"):
                    if not row.cells[column]:
                        raise row.refuse(column, "a name, or remove that line")
                rows.append(row)
        if rows:
            return rows
    raise KitError(
        f"{path} has no rows under a header with test_id and env_id. Give a test set's metadata.csv."
    )
