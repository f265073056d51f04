"""Kernels are cached where they can be, and compiled all the same where they cannot."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import robfit

SCRIPT = """
import robfit
from robfit.compiled import kernel

@kernel
def doubled(x):
    return 2 * x

print(robfit.__file__, doubled(21), sep="\\n")
"""


@pytest.mark.skipif(os.name != "posix", reason="moves the home folder")
@pytest.mark.parametrize("writable", [True, False])
def test_kernels_run_with_or_without_a_folder_for_the_cache(tmp_path, writable):
    package, script, home = tmp_path / "robfit", tmp_path / "script.py", tmp_path / "home"
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(robfit.__file__).parent, package, ignore=caches)
    script.write_text(SCRIPT)
    if not writable:  # a file in a folder's place stops even a user who may write anywhere
        home.touch()
        for source in list(tmp_path.rglob("*.py")):
            source.with_name("__pycache__").touch()
    env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_CACHE")}
    env |= {"HOME": str(home), "XDG_CACHE_HOME": str(home), "PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, script], env=env, capture_output=True, text=True)
    assert done.stdout.splitlines() == [str(package / "__init__.py"), "42"], done.stderr
    assert any(tmp_path.rglob("*.nbi")) == writable
