"""A formula's functions that were pickled as the bytecode of another version of Python.

Running that would crash the interpreter. So they are looked up by name, as R does.
"""

import dis
import sys
from collections.abc import Callable
from io import BytesIO
from operator import attrgetter
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from robfit.design import Design
from robfit.design.encoder import FormulaEncoder
from robfit.errors import InputError

_ENDINGS = ("RETURN_VALUE", "RAISE_VARARGS", "RERAISE", "JUMP_BACKWARD")


def make_runnable(design: Design) -> None:
    """Give each function that this Python cannot run a stand-in."""
    if isinstance(design.encoder, FormulaEncoder):
        functions = design.encoder.memory.functions
        functions |= {name: _by_name(name) for name in functions if _is_foreign(functions[name])}


def _by_name(name: str) -> Callable[..., Any]:
    def defined_again(*arguments: Any, **keywords: Any) -> Any:
        try:
            found = attrgetter(name)(sys.modules["__main__"])
        except AttributeError:
            raise InputError(
                f"The function {name} was pickled under another version of Python, whose code "
                "this one cannot run. Define it again, at the top level of your script or notebook."
            ) from None
        return found(*arguments, **keywords)

    return defined_again


def _is_foreign(function: Callable[..., Any]) -> bool:
    """Is its code another Python's, or that of any function that was pickled with it?"""
    foreign = []

    class Walker(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if isinstance(value, FunctionType) and not _is_native(value.__code__):
                foreign.append(value)
                return 0
            return None

    Walker(BytesIO()).dump(function)
    return bool(foreign)


def _is_native(code: CodeType) -> bool:
    """A pickle does not name its Python, but each version numbers the instructions anew."""
    names = [dis.opname[number] for number in code.co_code[::2] if number]
    return "RESUME" in names and names[-1].startswith(_ENDINGS)
