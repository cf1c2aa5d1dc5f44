"""Spares a command the time that its libraries spend on what it never uses. A small job is mostly imports."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import util

# SciPy asks NumPy for every one of its parts, and these are the slowest to load.
UNUSED_OF_NUMPY = ("f2py", "testing", "polynomial")


@contextmanager
def lean_process() -> Iterator[None]:
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # it would search every installed package
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    try:
        yield
    finally:
        gc.freeze()  # the process is about to end, so a last sweep gains nothing


def defer_unused_imports() -> None:
    """Call it once the thread limits are set, since it loads NumPy."""
    import numpy

    for part in UNUSED_OF_NUMPY:
        if (name := f"numpy.{part}") not in sys.modules and (spec := util.find_spec(name)) and spec.loader:
            spec.loader = util.LazyLoader(spec.loader)
            sys.modules[name] = module = util.module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(numpy, part, module)
