"""The joblib path on this machine."""

import gc
import io
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib import parallel_config
from threadpoolctl import threadpool_limits

import robfit
from robfit import parallel
from robfit.parallel import numerics, run_tasks, task_seeds
from tests.support import resample_tasks as tasks
from tests.support.resample_data import everything, linear_fit


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_results_are_identical_for_any_number_of_workers(backend):
    fit = linear_fit(0, n=60, p=150, outliers=5)
    with parallel_config(backend=backend):
        several = everything(fit, n_jobs=2)
    np.testing.assert_array_equal(several, everything(fit, n_jobs=1))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_backend_that_cannot_stream_its_results(capsys, n_jobs):
    with parallel_config(backend="multiprocessing"):
        assert run_tasks(pow, 2, range(70), n_jobs, True, "powers") == [2**k for k in range(70)]
        assert run_tasks(pow, 2, [], n_jobs, False, "") == []
    assert "powers" in capsys.readouterr().err


def test_a_pool_of_the_standard_library_gives_the_same_results():
    fit = linear_fit(0, n=60, p=150, outliers=5)
    with parallel_config(backend="multiprocessing"):
        several = fit.stability(subsamples=6, n_jobs=2).frequencies
    assert several.equals(fit.stability(subsamples=6).frequencies)


def test_workers_map_one_writable_copy_of_the_design():
    files = run_tasks(tasks.mapped_file, np.ones((100, 100)), range(12), 2, False, "")
    assert len(set(files)) == 1
    assert files[0][1]


@pytest.mark.parametrize("threads", [False, True])
def test_workers_use_one_blas_thread_and_the_users_setting_returns(threads):
    with threadpool_limits(2, "blas"):
        before = tasks.blas_threads()
        assert run_tasks(tasks.blas_threads, None, range(9), 2, False, "", threads) == [{1}] * 9
        assert tasks.blas_threads() == before


def overlapping(threads):
    """What `threads` says in two threads, of which the first to start numerics ends them first."""
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        blocks = {first: numerics(), second: numerics()}
        for thread, block in blocks.items():
            thread.submit(block.__enter__).result()
        seen = [thread.submit(threads).result() for thread in blocks]
        first.submit(blocks[first].__exit__, None, None, None).result()
        seen.append(second.submit(threads).result())
        second.submit(blocks[second].__exit__, None, None, None).result()
        return seen, [thread.submit(threads).result() for thread in blocks]


def test_overlapping_fits_keep_one_blas_thread_until_the_last_ends():
    before = tasks.blas_threads()
    if before == {1}:
        pytest.skip("BLAS has only one thread")
    assert overlapping(tasks.blas_threads) == ([{1}] * 3, [before] * 2)
    assert tasks.blas_threads() == before


@pytest.mark.parametrize("base", [object, threading.local])
def test_overlapping_fits_restore_a_setting_of_the_process_or_of_each_thread(monkeypatch, base):
    class Library(base):
        threads = 4

        def info(self):
            return [{"filepath": "blas", "num_threads": self.threads}]

    library = Library()

    def set_threads(counts):
        library.threads = counts.get("blas", library.threads)

    monkeypatch.setattr(parallel, "_blas", lambda: library)
    monkeypatch.setattr(parallel, "_set_threads", set_threads)
    assert overlapping(lambda: library.threads) == ([1, 1, 1], [4, 4])


def test_tasks_within_a_task_stay_in_its_worker():
    for processes in run_tasks(tasks.nested_processes, None, range(2), 2, False, ""):
        assert len(processes) == 1
        assert os.getpid() not in processes


# The thread that manages loky's workers may trip over a task that was just cancelled.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
@pytest.mark.parametrize(("threads", "seconds", "most"), [(False, 60, 0), (True, 0.2, 20)])
def test_ctrl_c_ends_the_work(tmp_path, threads, seconds, most):
    shared = (os.getpid(), tmp_path, seconds)
    gc.collect()  # or the signal could land in an earlier pool's finalizer, and be lost
    with pytest.raises(KeyboardInterrupt):
        run_tasks(tasks.interrupt, shared, range(200), 2, False, "", threads)
    assert len(list(tmp_path.iterdir())) <= most


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (False, False), ("auto", False)])
def test_progress_bar(capsys, progress, shown):
    assert run_tasks(pow, 2, range(4), 1, progress, "powers") == [1, 2, 4, 8]
    assert ("powers" in capsys.readouterr().err) == shown


def test_the_bar_appears_during_a_long_first_step_and_its_clock_ends_with_the_work(monkeypatch):
    shown = threading.Event()

    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            if "slow" in text:
                shown.set()

    def wait(*_):
        assert shown.wait(60)
        raise KeyboardInterrupt

    monkeypatch.setattr("sys.stderr", Terminal())
    monkeypatch.setattr(parallel, "_DELAY", 0.05)
    monkeypatch.setattr(parallel, "_TICK", 0.05)
    with pytest.raises(KeyboardInterrupt):
        run_tasks(wait, None, range(2), 1, "auto", "slow")
    assert not any("tick" in thread.name for thread in threading.enumerate())


def test_seeds_differ_and_do_not_depend_on_their_number():
    assert task_seeds(3, 50)[:10] == task_seeds(3, 10)
    assert len({*task_seeds(3, 50), *task_seeds(4, 50)}) == 100


@pytest.mark.parametrize(
    ("n_jobs", "progress", "named"), [(0, False, "n_jobs"), (1.5, False, "n_jobs"), (1, 3, "progr")]
)
def test_bad_settings_are_named(n_jobs, progress, named):
    with pytest.raises(robfit.InputError, match=named):
        run_tasks(pow, 2, range(4), n_jobs, progress, "")
