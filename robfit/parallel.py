"""The one way in which long work is spread over workers and shown as a progress bar."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cache, partial
from typing import Any, Literal, TypeVar

import numpy as np
from joblib import Parallel, delayed, parallel_config
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from robfit.errors import require, require_number

Progress = bool | Literal["auto"]
T = TypeVar("T")

_MAPPED_BYTES = 50_000  # larger arrays are written once, to a file that local workers map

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
    disable = None if auto and "ipykernel" not in sys.modules else False  # None: unless a terminal
    return tqdm(items, label, total, leave=False, delay=2 * auto, disable=disable)


def task_seeds(seed: int, count: int) -> list[int]:
    """A seed for each task. Asking for more tasks leaves the earlier ones' seeds as they were."""
    require_number("seed", seed, ends="[)", whole=True)
    return np.random.SeedSequence(int(seed)).generate_state(count, np.uint64).tolist()


def check_workers(n_jobs: int, progress: Progress) -> None:
    known = isinstance(progress, bool | str) and progress in (True, False, "auto")
    require(known, "progress", progress, 'True, False or "auto"')
    require_number("n_jobs", n_jobs, -np.inf, whole=True)
    require(n_jobs, "n_jobs", n_jobs, "a number of workers, or -1 for every core")


def run_tasks(
    function: Callable[[Any, Any], T],
    shared: Any,
    tasks: Sequence[Any],
    n_jobs: int,
    progress: Progress,
    label: str,
    threads: bool = False,
) -> list[T]:
    """function(shared, task) for each task, in order.

    Unless the user has chosen a joblib backend, the workers are processes or, if asked, threads.
    Those start at once, but gain only where nearly all the time is spent in compiled code.
    """
    check_workers(n_jobs, progress)
    work = _sent_once(partial(function, shared), n_jobs)
    # Copy-on-write maps are writable, as the compiled kernels need their arrays to be.
    maps: dict[str, Any] = {"max_nbytes": _MAPPED_BYTES, "mmap_mode": "c"}
    pool = Parallel(n_jobs, return_as="generator", prefer="threads" if threads else None, **maps)
    with numerics():  # held throughout, or a thread that finishes would lift the others' limit
        results = pool(delayed(_run)(work, task) for task in tasks)
        return list(with_bar(results, progress, label, len(tasks)))


def _run(work: Callable[[Any], T], task: Any) -> T:
    """Tasks within a task stay in its worker."""
    with numerics(), parallel_config(backend="sequential"):
        return work(task)


def _sent_once(work: Callable[[Any], T], n_jobs: int) -> Any:
    """On a Dask cluster, a future of the work and its data, which each worker fetches once.

    What joblib itself scatters is lost with the worker that holds it. The scheduler can make a
    submitted value anew.
    """
    backend = get_active_backend()[0]
    if not hasattr(backend, "client") or backend.effective_n_jobs(n_jobs) == 1:
        return work
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return backend.client.submit(copy, work, pure=False)
