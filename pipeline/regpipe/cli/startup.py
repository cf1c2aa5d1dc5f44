"""Spares a command the time that its libraries spend on what it never uses. A small job is mostly imports."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module, util
from typing import NoReturn

SPECIAL = "scipy.special"
_exit_codes: list[int] = []


def run_lean(command: Callable[[], int]) -> NoReturn:
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # it would search every installed package
    gc.set_threshold(400_000)  # imports make many objects and no garbage
    _exit_codes.append(code := command())
    sys.exit(code)


@atexit.register  # before the libraries register theirs, so it runs after them
def _skip_teardown() -> None:
    """Python would go on to free every module, object by object."""
    if _exit_codes:
        with suppress(OSError):  # the command has met it already
            print(end="", flush=True)
        os._exit(_exit_codes[-1])


def defer_unused_imports() -> None:
    """Loads SciPy's compiled special functions, which are all that we call. Set the thread limits first.

    The rest of the package takes eight times as long, mostly to rewrite docstrings. It loads if asked for.
    """
    if SPECIAL in sys.modules or not (spec := util.find_spec(SPECIAL)) or not (loader := spec.loader):
        return
    sys.modules[SPECIAL] = special = util.module_from_spec(spec)

    def rest(name: str) -> object:
        if name.startswith("_"):  # the import system, looking for a submodule
            raise AttributeError(name)
        del vars(special)["__getattr__"]
        loader.exec_module(special)
        return getattr(special, name)

    with suppress(ImportError, AttributeError):  # a later SciPy may keep them elsewhere
        compiled = import_module(f"{SPECIAL}._ufuncs")
        vars(special).update({name: getattr(compiled, name) for name in compiled.__all__})
    vars(special)["__getattr__"] = rest
