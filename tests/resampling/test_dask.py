"""The same calls on a Dask cluster of two worker processes, on the loopback interface."""

import os
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from joblib import parallel_config

from robfit.parallel import run_tasks
from tests.support import resample_tasks as tasks
from tests.support.resample_data import everything, linear_fit, stable


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path_factory.mktemp("dask")),
    )
    with cluster, Client(cluster) as client:
        yield client


class Crash(WorkerPlugin):
    """Ends the worker that first held the design, as it takes up its second batch of tasks."""

    def __init__(self, marker):
        self.marker, self.started = marker, []

    def transition(self, key, start, finish, **_):
        if finish == "executing" and not self.marker.exists():
            self.started.append(key)
            if len(self.started) == 3 and self.started[0].startswith("copy"):
                self.marker.touch()
                os._exit(1)


def test_each_worker_gets_the_shared_data_once(client, tmp_path):
    log = tmp_path / "unpickled"
    with parallel_config(backend="dask"):
        used = run_tasks(tasks.process, tasks.Counted(log), range(40), 1, False, "")
    assert set(used) <= set(client.run(os.getpid).values())
    arrivals = Counter(map(int, log.read_text().split()))
    assert {arrivals[worker] for worker in used} == {1}


def test_the_cluster_gives_the_same_results(client):
    fit = linear_fit(0, n=60, p=150, outliers=5)
    with parallel_config(backend="dask"):
        remote = everything(fit)
    np.testing.assert_array_equal(remote, everything(fit))


def test_the_work_survives_a_killed_worker(client, tmp_path):
    fit, before = linear_fit(1), set(client.run(os.getpid).values())
    client.register_plugin(Crash(tmp_path / "crashed"), name="crash")
    with parallel_config(backend="dask"):
        remote = stable(fit, subsamples=30)
    assert (tmp_path / "crashed").exists()
    assert len(before & set(client.run(os.getpid).values())) == 1
    pd.testing.assert_series_equal(remote.frequencies, stable(fit, subsamples=30).frequencies)
