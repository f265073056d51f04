"""The one way in which long work is spread over workers and shown as a progress bar."""

import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cache, partial
from itertools import chain
from typing import Any, Literal

import numpy as np
from joblib import Parallel, delayed, parallel_config
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from robfit.errors import require, require_number

Progress = bool | Literal["auto"]

_MAPPED_BYTES = 50_000  # larger arrays are written once, to a file that local workers map
_DELAY, _TICK = 2.0, 0.5  # seconds before a bar appears, and between two looks at its clock
_ROUND = 16  # tasks for each worker between two moves of the bar, if results do not stream


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _set_threads(counts: dict[str, int]) -> None:
    """Set the number of threads of each BLAS library, named by its file."""
    for file, count in counts.items():
        library = _blas().select(filepath=file)
        library.limit(limits=count)
        # threadpoolctl may ignore every other thread's limits until this one has left a block.
        with library.limit(limits=count):
            pass


class _OneThread:
    """A limit of one BLAS thread that any number of Python threads may hold at once.

    Most libraries have one setting for the process, which the last holder to leave restores. A
    library that a later holder finds unlimited has one for each thread, and each restores its own.
    """

    def __init__(self) -> None:
        self._holders: set[object] = set()
        self._owed: dict[str, int] = {}
        self._per_thread: set[str] = set()
        self._new_lock()
        if hasattr(os, "register_at_fork"):  # a child lacks the thread that may hold the lock
            os.register_at_fork(after_in_child=self._new_lock)

    def _new_lock(self) -> None:
        self._lock = threading.RLock()

    @contextmanager
    def held(self) -> Iterator[None]:
        holder = object()
        found: dict[str, int] = {}
        try:
            with self._lock:
                self._holders.add(holder)
                counts = {each["filepath"]: each["num_threads"] for each in _blas().info()}
                found = {file: count for file, count in counts.items() if count not in (1, None)}
                if len(self._holders) > 1:
                    self._per_thread.update(found)
                _set_threads(dict.fromkeys(found, 1))
            yield
        finally:
            self._release(holder, found)

    def _release(self, holder: object, found: dict[str, int]) -> None:
        with self._lock:
            self._holders.discard(holder)
            due = {file: found.pop(file) for file in self._per_thread.intersection(found)}
            self._owed |= found
            if not self._holders:
                due, self._owed, self._per_thread = self._owed | due, {}, set()
            _set_threads(due)


_one_thread = _OneThread()


@contextmanager
def numerics() -> Iterator[None]:
    """One BLAS thread, so that results never depend on their number; and no NumPy warnings."""
    with _one_thread.held(), np.errstate(all="ignore"):
        yield


@contextmanager
def working(
    progress: Progress, label: str, total: int | None = None
) -> Iterator[Callable[[], Any]]:
    """A bar, or without a total a clock. A thread keeps it running while one step takes long.

    Under "auto" it appears after 2 s, and only in a terminal or notebook. Yields the
    function that counts a step.
    """
    if not progress:
        yield lambda: None
        return
    auto = progress == "auto"
    hidden = None if auto and "ipykernel" not in sys.modules else False  # None: unless a terminal
    shape, done = None if total else "{desc}: {elapsed}", threading.Event()
    style: dict[str, Any] = {"bar_format": shape, "leave": False, "miniters": 0, "smoothing": 0}
    with tqdm(None, label, total, delay=_DELAY * auto, disable=hidden, **style) as bar:

        def tick() -> None:
            while not done.wait(_TICK):
                bar.update(0)

        clock = threading.Thread(target=tick, daemon=True)
        if not bar.disable:
            clock.start()
        try:
            yield bar.update
        finally:
            done.set()
            if clock.is_alive():
                clock.join()


def with_bar[T](items: Iterable[T], progress: Progress, label: str, total: int) -> Iterator[T]:
    """The items, counted on a bar as they come."""
    with working(progress, label, total) as count:
        for item in items:
            count()
            yield item


def task_seeds(seed: int, count: int) -> list[int]:
    """A seed for each task. Asking for more tasks leaves the earlier ones' seeds as they were."""
    require_number("seed", seed, ends="[)", whole=True)
    return np.random.SeedSequence(int(seed)).generate_state(count, np.uint64).tolist()


def check_workers(n_jobs: int, progress: Progress) -> None:
    known = isinstance(progress, bool | str) and progress in (True, False, "auto")
    require(known, "progress", progress, 'True, False or "auto"')
    require_number("n_jobs", n_jobs, -np.inf, whole=True)
    require(n_jobs, "n_jobs", n_jobs, "a number of workers, or -1 for every core")


def run_tasks[T](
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
    pool = partial(Parallel, n_jobs, prefer="threads" if threads else None, **maps)
    calls = [delayed(_run)(work, task) for task in tasks]
    backend = get_active_backend()[0]
    with numerics():  # held throughout, so that threads do not set the limit for each task
        if backend.supports_return_generator:
            results = pool(return_as="generator")(calls)
            return list(with_bar(results, progress, label, len(calls)))
        with pool() as workers:
            size = _ROUND * backend.effective_n_jobs(n_jobs)
            rounds = (workers(calls[first : first + size]) for first in range(0, len(calls), size))
            return list(with_bar(chain.from_iterable(rounds), progress, label, len(calls)))


def _run[T](work: Callable[[Any], T], task: Any) -> T:
    """Tasks within a task stay in its worker."""
    with numerics(), parallel_config(backend="sequential"):
        return work(task)


def _sent_once[T](work: Callable[[Any], T], n_jobs: int) -> Any:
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
