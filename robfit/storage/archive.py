"""A record as a zip file: `record.json`, and an .npy file for each array that it refers to."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np

from robfit.errors import InputError

_RECORD = "record.json"
_DAMAGE = (BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)
_NONSENSE = (LookupError, TypeError, ValueError, AttributeError)


def write(path: str | PathLike[str], record: dict[str, Any]) -> None:
    """The file takes the place of an earlier one only once it is complete."""
    target, arrays = Path(path).resolve(), dict[int, tuple[str, np.ndarray]]()

    def reference(array: np.ndarray) -> dict[str, str]:
        return {"array": arrays.setdefault(id(array), (f"{len(arrays)}.npy", array))[0]}

    text = json.dumps(record, default=reference)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(target.parent)!r} to save the fit in.")
    with TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder) / target.name
        with ZipFile(draft, "w") as archive:
            archive.writestr(ZipInfo(_RECORD), text, ZIP_DEFLATED)
            for name, array in arrays.values():
                entry = ZipInfo(name)
                slow = array.dtype.kind == "f" and array.size > 100_000  # and gains little
                entry.compress_type = ZIP_STORED if slow else ZIP_DEFLATED
                with archive.open(entry, "w", force_zip64=True) as file:
                    np.save(file, array, allow_pickle=False)
        draft.replace(target)


@contextmanager
def reading(path: str | PathLike[str]) -> Iterator[dict[str, Any]]:
    """The record. If it makes no sense, there or to the block within, the file is blamed."""
    with open(path, "rb") as file:
        try:
            with ZipFile(file) as archive:

                @cache
                def array(name: str) -> np.ndarray:
                    return np.load(archive.open(name), allow_pickle=False)

                if archive.testzip() is not None:
                    raise BadZipFile("a checksum is wrong")
                text = archive.read(_RECORD)
                record = json.loads(
                    text, object_hook=lambda d: array(d["array"]) if "array" in d else d
                )
            yield record
        except (*_DAMAGE, *_NONSENSE, OSError) as error:
            raise InputError(
                f"{str(path)!r} is damaged, or was not written by Fit.save ({error}). Save the "
                "fit again; a pickle is opened with pickle.load."
            ) from error
