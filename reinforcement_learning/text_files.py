"""Reading text as editors and spreadsheets save it."""

import math
from pathlib import Path

from charset_normalizer import from_bytes

from reinforcement_learning.errors import KitError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise KitError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    # No text is too odd, and of the encodings that fit, the first wins: a guess could garble short files.
    fits = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    best = min(fits, key=lambda fit: min(map(_ENCODINGS.index, fit.could_be_from_charset)), default=None)
    if best is None or "\0" in str(best):
        raise KitError(f"{path} is not a text file. Save it as UTF-8.")
    return str(best).replace("\r\n", "\n").replace("\r", "\n")


def plain_key(name: str) -> str:
    """`Learning-Rate` and `learning rate` both mean `learning_rate`."""
    return "_".join(name.lower().replace("-", " ").split())
