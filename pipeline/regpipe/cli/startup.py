"""Spares a command the time that its libraries spend on what it never uses. A small job is mostly imports."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module, util

SPECIAL = "scipy.special"


@contextmanager
def lean_process() -> Iterator[None]:
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # it would search every installed package
    gc.set_threshold(400_000)  # imports make many objects and no garbage
    try:
        yield
    finally:
        gc.freeze()  # the process is about to end, so a last sweep gains nothing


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
