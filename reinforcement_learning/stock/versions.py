"""The versions of flatland-rl whose rules the twin is known to follow."""

import traceback
from pathlib import Path

import flatland

from reinforcement_learning.errors import KitError

SIMULATED_VERSIONS = ("4.2.6", "4.3.0")
# Of several platforms of a stop that a train has passed, 4.2.6 checks an arbitrary one for a halt.
EXACT_VERSIONS = ("4.3.0",)


def unknown_version(exact: bool = False) -> list[str]:
    """The installed version, if the twin cannot stand in for it."""
    known = EXACT_VERSIONS if exact else SIMULATED_VERSIONS
    return [] if flatland.__version__ in known else [f"flatland-rl {flatland.__version__}"]


def explain_old_code(error: BaseException) -> KitError | None:
    """flatland-rl 4.3 has dropped attributes that much code reads, such as a train's `direction`."""
    owner = type(getattr(error, "obj", None))
    if not isinstance(error, AttributeError) or not owner.__module__.startswith("flatland."):
        return None
    place = traceback.extract_tb(error.__traceback__)[-1]
    if flatland.__version__.startswith("4.2.") or Path(place.filename).is_relative_to(flatland.__path__[0]):
        return None
    return KitError(
        f"{place.filename}, line {place.lineno}: flatland-rl {flatland.__version__} has no "
        f"{owner.__name__}.{error.name}. If that code was written for 4.2, install flatland-rl==4.2.6."
    )
