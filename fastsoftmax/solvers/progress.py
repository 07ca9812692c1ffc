"""The progress bar that `verbose` shows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(
    verbose: bool | int, title: str, unit: str, total: int | None = None
) -> Iterator[Callable[..., None]]:
    """Give a function that takes the units done so far, and figures to show by keyword."""
    if not verbose:
        yield lambda done, **figures: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, desc=title, unit=unit) as bar:

        def report(done: int, **figures: float) -> None:
            bar.set_postfix(figures, refresh=False)
            bar.update(done - bar.n)

        yield report
