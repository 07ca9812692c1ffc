"""Name the extra that supplies a missing optional library."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}, from the '{extra}' extra: "
            f"pip install 'fastsoftmax[{extra}]'",
            name=error.name,
        ) from None
