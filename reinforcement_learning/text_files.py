"""Reading text as editors and spreadsheets save it."""

import codecs
from pathlib import Path

from reinforcement_learning.errors import KitError

TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise KitError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if utf16 else ("utf-8-sig", "cp1252"):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise KitError(f"{path} is not a text file. Save it as UTF-8.")


def plain_key(name: str) -> str:
    """`Learning-Rate` and `learning rate` both mean `learning_rate`."""
    return "_".join(name.lower().replace("-", " ").split())
