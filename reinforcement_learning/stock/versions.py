"""The versions of flatland-rl whose rules the twin is known to follow."""

import flatland

SIMULATED_VERSIONS = ("4.2.6", "4.3.0")
# Of several platforms of a stop that a train has passed, 4.2.6 checks an arbitrary one for a halt.
EXACT_VERSIONS = ("4.3.0",)


def unknown_version(exact: bool = False) -> list[str]:
    """The installed version, if the twin cannot stand in for it."""
    known = EXACT_VERSIONS if exact else SIMULATED_VERSIONS
    return [] if flatland.__version__ in known else [f"flatland-rl {flatland.__version__}"]
