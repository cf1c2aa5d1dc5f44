"""What every command would do first, done once in the process from which `jobs` forks them.

Nothing here may start a thread, as any work in Polars would.
"""

import gc
from importlib import import_module
from pkgutil import walk_packages

from pydantic import BaseModel

import regpipe
from regpipe.deliver import letters

LIBRARIES = (
    "pytest",
    "weasyprint",
    "fontTools.ttLib",
    "sqlalchemy.dialects.postgresql",
    "sqlalchemy.dialects.sqlite",
    "psycopg",
    "botocore.session",
)
LAYERS = ("cli", "stages", "analyses", "deliver", "report")

own = [each.name for each in walk_packages(regpipe.__path__, "regpipe.") if each.name.split(".")[1] in LAYERS]
for name in (*LIBRARIES, *own):
    import_module(name)


def _build(model):
    if model.__module__.startswith("regpipe."):
        model.model_rebuild()
    for kind in model.__subclasses__():
        _build(kind)


_build(BaseModel)
for template in ("email.txt", "email.html"):
    letters._templates().get_template(template)
gc.freeze()  # or each fork's collector would walk, and so copy, all of this
