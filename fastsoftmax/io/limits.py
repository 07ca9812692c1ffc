"""Sizes past which input is refused, before memory is set aside for it."""

CELLS = 2**32  # rows × features loaded into memory; mapped .npy files are exempt
COLUMNS = 100_000  # of a table
LINE_CHARACTERS = 2**24  # of a CSV file
FEATURE_INDEX = 2**26  # of sparse data
CLASSES = 100_000
WEIGHTS = 2**30  # features × classes
UNPACKED_BYTES = 2**36
# Deflate reaches about 1,030 on a run of one byte; real data stays far below.
PACKING_RATIO = 500
BYTES_AT_ANY_RATIO = 2**28


def check(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise ValueError(f"{what} is {count:,}, over the limit of {limit:,}")


def check_unpacked(unpacked: int, packed: int) -> None:
    limit = min(UNPACKED_BYTES, max(BYTES_AT_ANY_RATIO, PACKING_RATIO * packed))
    check("the unpacked size in bytes", unpacked, limit)
