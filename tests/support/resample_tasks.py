"""Tasks that report on the worker that runs them. Worker processes import them from here."""

import os
import signal
import time

from threadpoolctl import threadpool_info

from robfit.parallel import run_tasks


def blas_threads(shared=None, task=None):
    time.sleep(0.01)
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def mapped_file(array, task):
    return str(array.filename), array.flags.writeable


def process(shared, task):
    time.sleep(0.02)
    return os.getpid()


def nested_processes(shared, task):
    return {os.getpid(), *run_tasks(process, None, range(3), 2, False, "inner")}


def interrupt(shared, task):
    """The first task presses Ctrl-C in the test's process. A task that finishes leaves a file."""
    test_process, folder, seconds = shared
    if task == 0:
        os.kill(test_process, signal.SIGINT)
    time.sleep(seconds)
    (folder / str(task)).touch()


class Counted:
    """It notes each process that unpickles it."""

    def __init__(self, log):
        self.log = log

    def __setstate__(self, state):
        vars(self).update(state)
        with self.log.open("a") as file:
            print(os.getpid(), file=file)
