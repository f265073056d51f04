"""Ctrl-C stops a long fit, whichever solver is at work."""

import signal
import subprocess
import sys

import pytest

CHILD = """
import signal, sys, threading, time
import numpy as np, robfit

signal.signal(signal.SIGINT, signal.default_int_handler)  # a test runner may have it ignored
rng = np.random.default_rng(0)
x = rng.standard_normal((600, 1500))
y = x[:, :40].sum(axis=1) + rng.standard_normal(600)
main = threading.main_thread().ident

def announce(solver):
    while True:
        time.sleep(0.002)
        frame = sys._current_frames()[main]
        if solver in frame.f_code.co_filename:
            return print("solving", flush=True)

for loss, solver in [("tukey", "irls"), ("lad", "simplex"), ("lts", "trimmed")]:
    robfit.fit_matrix(x[:30, :3], y[:30], loss=loss)  # which loads the compiled code
    try:
        threading.Thread(target=announce, args=[solver], daemon=True).start()
        robfit.path_matrix(x, y, loss=loss, penalty="lasso", lam=np.geomspace(1, 1e-4, 50_000))
        print("finished", flush=True)
    except KeyboardInterrupt:
        print("stopped", flush=True)
print(robfit.fit_matrix(x[:, :2], x[:, 0]).support)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGINT to one process")
def test_ctrl_c_stops_each_solver_and_leaves_the_session_usable():
    with subprocess.Popen(
        [sys.executable, "-c", CHILD], stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            for _ in range(3):
                assert child.stdout.readline() == "solving\n"
                child.send_signal(signal.SIGINT)
                assert child.stdout.readline() == "stopped\n"
            assert child.stdout.readline() == "['x1']\n"
        finally:
            child.kill()
