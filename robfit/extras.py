"""Packages that only some of robfit's features need."""

from collections.abc import Iterator
from contextlib import contextmanager

from robfit.errors import RobfitError


class MissingPackageError(RobfitError, ImportError):
    """An optional package is not installed."""


@contextmanager
def needing(package: str, extra: str) -> Iterator[None]:
    """Around the import of an optional package, so that its absence is explained."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingPackageError(
            f"This feature needs {package}. Run `pip install {package}`, or install robfit with "
            f'its {extra} extra: `pip install ".[{extra}]"` in a clone.'
        ) from error
