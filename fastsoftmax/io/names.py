"""Column names, categories and labels: text that people type, and that spreadsheets read."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from . import limits

log = logging.getLogger(__name__)

NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,4})?"
MISSING = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", ".", "\\n"}
)  # in lower case; they mean "missing" among numbers only


def loosely(text: str) -> object:
    """A key that ignores letter case, spacing, Unicode form and the spelling of a number."""
    text = unicodedata.normalize("NFKC", text).casefold().strip()
    return Decimal(text) if re.fullmatch(NUMBER, text) else re.sub(r"[\s_]+", " ", text)


def _groups(texts: Iterable[str], key: Callable[[str], object]) -> dict[object, list[str]]:
    groups = defaultdict(list)
    for text in texts:
        groups[key(text)].append(text)
    return groups


def match(
    texts: Sequence[str], known: Sequence[str], key: Callable[[str], object] = loosely
) -> list[int]:
    """Each text's index in `known`: of itself, else of its only look-alike, else -1."""
    index = {text: i for i, text in enumerate(known)}
    if strangers := set(texts).difference(index):
        groups = _groups(known, key)
        for text in strangers:
            alike = groups.get(key(text), [])
            index[text] = index[alike[0]] if len(alike) == 1 else -1
    return [index[text] for text in texts]


def note_look_alikes(where: str, texts: Iterable[str]) -> None:
    alike = next((group for group in _groups(texts, loosely).values() if len(group) > 1), None)
    if alike:
        log.warning("%s: %s look alike, and are kept apart", where, listing(alike))


def listing(items: Sequence[object] | NDArray, most: int = 8) -> str:
    shown = ", ".join(repr(str(item)[:60]) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def as_labels(values: NDArray) -> NDArray:
    """Check a vector of labels, and make them integers where that loses nothing as typed."""
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1 or not len(values) or values.dtype.kind not in "biufUSO":
        raise ValueError(f"expected one label a row, not {values.dtype} of shape {values.shape}")
    if values.dtype.kind == "f":
        whole = (values == np.round(values)) & (np.abs(values, dtype=float) < 2.0**63)
        if not whole.all():
            row = whole.argmin()
            raise ValueError(f"row {row + 1} has the label {values[row]}, not a whole number")
        return values.astype(np.int64)
    if values.dtype.kind in "biu":
        return np.array(values)
    values = np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values
    distinct = set(values.tolist())
    limits.check("the number of classes", len(distinct), limits.CLASSES)
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in distinct):
        return values.astype(np.int64)
    # Fixed-width text sorts far faster, but one long label would widen every row.
    return values.astype(str if max(map(len, distinct)) <= 64 else object)


def csv_cell(value: object) -> str:
    """Spell a value for CSV. An apostrophe keeps what begins like a formula as text."""
    text = str(value)
    if re.match(r"\s*[-+=@]|[\t\r]", text) and not re.fullmatch(NUMBER, text):
        text = f"'{text}"
    # Semicolons and tabs too, because a spreadsheet may split on them.
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]|^$', text) else text


def printable(value: object) -> str:
    """Spell a value for a terminal, with control characters escaped."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
