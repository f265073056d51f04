"""The one way in which long work is spread over workers and shown as a progress bar."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, Literal, TypeVar

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

Progress = bool | Literal["auto"]
T = TypeVar("T")

_blas = cache(ThreadpoolController)


@contextmanager
def numerics() -> Iterator[None]:
    """One BLAS thread, so that results never depend on their number; and no NumPy warnings."""
    with _blas().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        yield


def with_bar(items: Iterable[T], progress: Progress, label: str, total: int) -> Iterable[T]:
    """Under "auto" the bar appears after 2 s, and only in a terminal or notebook."""
    if not progress:
        return items
    auto = progress == "auto"
    return tqdm(items, label, total, leave=False, delay=2 * auto, disable=None if auto else False)


def _run(function: Callable[[Any, Any], T], shared: Any, task: Any) -> T:
    with numerics():
        return function(shared, task)


def run_tasks(
    function: Callable[[Any, Any], T],
    shared: Any,
    tasks: Sequence[Any],
    n_jobs: int,
    progress: Progress,
    label: str,
) -> list[T]:
    """function(shared, task) for each task, in order."""
    jobs = (delayed(_run)(function, shared, task) for task in tasks)
    results = Parallel(n_jobs=n_jobs, return_as="generator")(jobs)
    return list(with_bar(results, progress, label, len(tasks)))
