"""Find what separates a text file's fields, and split it into rows that know their lines."""

import csv
import math
import re
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import dropwhile, islice, pairwise

from ...preparation.names import loosely
from .. import limits
from ..files import PathLike, open_text
from .layout import is_number

_DELIMITERS = "\t;|,"  # rarest in ordinary text first, which settles ties
_TRIAL_ROWS = 40
_TRIAL_CELLS = 100  # of a row, among which numbers are counted
# The share of rows that must be equally wide. Sentences have spaces, so those need more.
_LEAST_AGREEMENT, _LEAST_AGREEMENT_ON_SPACES = 0.5, 0.8
_LONGEST_COINCIDENCE = 10  # lines of one cell that each have a row's number of commas
_NEARBY_LINES = 200  # on each side of such a cell, that it is compared with

Lines = Generator[str, None, None]


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoting: bool | None = None  # None honours quotes, but not those that seem to swallow rows
    aligned: bool = False  # any run of spaces and tabs is one separator

    def split(self, lines: Iterable[str], *, strict: bool = False) -> Iterator[list[str]]:
        csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARACTERS))
        if self.aligned:
            lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_NONE if self.quoting is False else csv.QUOTE_MINIMAL,
            skipinitialspace=self.aligned or self.delimiter != " ",
            strict=strict,
        )


def read_lines(path: PathLike, encoding: str, skip: int = 0) -> Lines:
    with open_text(path, encoding) as file:
        for line in islice(iter(lambda: file.readline(limits.LINE_CHARACTERS + 1), ""), skip, None):
            limits.check("a line's length", len(line), limits.LINE_CHARACTERS)
            yield line


def records(
    lines: Lines, dialect: Dialect, above: int
) -> Generator[tuple[int, list[str]], None, None]:
    """Yield each row that isn't blank, after the number of lines above it in the file."""
    taken: list[str] = []
    check = _QuoteCheck(dialect)

    def taking() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    with closing(lines):
        try:
            for row in dialect.split(taking()):
                check.take(taken, row, above + 1)
                if any(map(str.strip, row)):
                    yield above, row
                above += len(taken)
                taken.clear()
            check.settle()
        except csv.Error as error:
            raise ValueError(
                f"line {above + 1} has an unmatched quote ({error}). Correct it, or read quotes "
                "as ordinary text with --no-quotes"
            ) from None


class _QuoteCheck:
    """One stray quote can swallow the rows after it, so a row with a line break in it is checked.

    A few lines of text can look like rows by chance. They are told from real ones by the values in
    the rows around them, so the verdict waits for some of the later ones.
    """

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.nearby: deque[list[str]] = deque(maxlen=2 * _NEARBY_LINES)
        self.doubtful: deque[tuple[int, int, list[list[str]]]] = deque()

    def take(self, lines: list[str], row: list[str], line: int) -> None:
        if len(lines) > 1 or (row and row[-1].endswith("\n")):
            self._inspect(lines, row, line)
        self.nearby.append(_judged_cells(row))
        if self.doubtful:
            self.settle(line - _NEARBY_LINES)

    def _inspect(self, lines: list[str], row: list[str], line: int) -> None:
        dialect = self.dialect
        # A space may stand between a closing quote and the separator.
        padding = "" if dialect.delimiter == " " else " *"
        closed = re.compile(f'"{padding}(?={re.escape(dialect.delimiter)}|$)')
        next(dialect.split((closed.sub('"', text) for text in lines), strict=True))
        unquoted = Dialect(dialect.delimiter, quoting=False, aligned=dialect.aligned)
        rows = [cells for cells in unquoted.split(lines) if cells]
        if dialect.quoting is None and len(row) > 1 and set(map(len, rows)) == {len(row)}:
            if not _may_be_prose(lines, dialect):
                raise _swallowed(line, len(lines))
            if len(rows) > 1 and not _is_punctuated(lines, row, dialect.delimiter):
                self.doubtful.append((line, len(lines), list(map(_judged_cells, rows))))

    def settle(self, before: float = math.inf) -> None:
        """Judge the doubtful rows that begin before this line."""
        while self.doubtful and self.doubtful[0][0] < before:
            line, count, rows = self.doubtful.popleft()
            others = [row for row in self.nearby if len(row) == len(rows[0])]
            for column, cells in enumerate(zip(*rows, strict=True)):
                if _belong(cells, Counter(row[column] for row in others)):
                    raise _swallowed(line, count)


def _judged_cells(row: list[str]) -> list[str]:
    return row if len(row) <= _TRIAL_CELLS else [*row[:_TRIAL_CELLS], row[-1]]


def _belong(cells: Sequence[str], column: Counter[str]) -> bool:
    """Whether each is one of the column's recurring values, or they are its missing row numbers."""
    if all(cell.strip() and column[cell] > 1 for cell in cells):
        return True
    # Ids have at most 18 digits, and int() refuses very long texts.
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) <= 18]
    is_run = len(numbers) == len(cells) and all(b == a + 1 for a, b in pairwise(numbers))
    return is_run and sum(column[cell] for cell in cells) == 1


def _is_punctuated(lines: list[str], row: list[str], delimiter: str) -> bool:
    """Whether a space follows each separator inside the cells, and none between them."""
    inside, mark = "".join(row), delimiter + " "
    return inside.count(delimiter) == inside.count(mark) == "".join(lines).count(mark)


def _swallowed(line: int, count: int) -> ValueError:
    return ValueError(
        f"line {line} opens a quote that closes on line {line + count - 1}, but each of these "
        "lines looks like a row. Read quotes as ordinary text with --no-quotes, or confirm the "
        "one cell with --quotes"
    )


def _may_be_prose(lines: list[str], dialect: Dialect) -> bool:
    """Whether a few lines of text could hold the right number of separators by chance."""
    if dialect.delimiter == "\t" or len(lines) > _LONGEST_COINCIDENCE:
        return False
    is_punctuated = re.search(r"[,;]\s", "".join(lines))
    ends_in_inches = re.search(r'\d"', lines[-1])
    return bool(is_punctuated or not ends_in_inches)


@dataclass(frozen=True)
class _Trial:
    """How well a dialect fits the first rows."""

    dialect: Dialect
    agreement: float  # the share of rows that are as wide as most, if that is two or more
    is_plausible: bool
    n_numbers: int
    has_gaps: bool


def _try(dialect: Dialect, lines: Lines) -> _Trial:
    rows: list[list[str]] = []
    with closing(lines), suppress(csv.Error):  # under a wrong separator, a quote may never close
        rows.extend(islice((row for row in dialect.split(lines) if any(row)), _TRIAL_ROWS))
    widths = [len(row) for row in rows]
    counts = Counter(width for width in reversed(widths) if width > 1)
    if not counts:
        return _Trial(dialect, 0, False, 0, False)
    ((width, count),) = counts.most_common(1)
    first = widths.index(width)
    last = next(row for row in reversed(rows) if len(row) == width)
    least = _LEAST_AGREEMENT_ON_SPACES if dialect.delimiter == " " else _LEAST_AGREEMENT
    below_title = list(dropwhile(lambda n: n == 1, widths))
    # A header may lack the name of the first column, or a separator at its end.
    count += first > 0 and 1 < widths[first - 1] in (width - 1, width + 1)
    return _Trial(
        dialect,
        count / len(rows),
        count >= least * len(below_title),
        sum(is_number(cell.strip()) for cell in last[:_TRIAL_CELLS]),
        not all(map(all, rows)),
    )


def find_dialect(
    lines: Callable[[], Lines], delimiter: str | None, quoting: bool | None, expected: Sequence[str]
) -> Dialect:
    """The dialect under which most rows, the header among them, are equally wide."""
    if delimiter not in (None, " "):
        return Dialect(str(delimiter), quoting)
    single, aligned = (_try(Dialect(" ", quoting, runs), lines()) for runs in (False, True))
    # Two spaces may stand round an empty cell. Arrow, which is faster, takes only single ones.
    plain = not single.has_gaps and single.n_numbers >= aligned.n_numbers
    better = single.agreement > aligned.agreement
    spaces = single if better or (plain and single.agreement == aligned.agreement) else aligned
    if delimiter:
        return spaces.dialect
    with closing(lines()) as file:
        if loosely(next(file, "").strip('"\n')) in map(loosely, expected):
            return Dialect(",", quoting)  # the header of a single column

    trials = [_try(Dialect(mark, quoting), lines()) for mark in _DELIMITERS]
    best = max(
        (trial for trial in trials if trial.is_plausible),
        key=lambda trial: (trial.agreement, trial.dialect.delimiter == "\t", trial.n_numbers),
        default=None,
    )
    if best is None:
        best = spaces if spaces.is_plausible else max(trials[::-1], key=lambda t: t.agreement)
    elif spaces.agreement > best.agreement and spaces.n_numbers > best.n_numbers:
        best = spaces
    return best.dialect
