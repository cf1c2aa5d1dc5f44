import ast
from graphlib import TopologicalSorter
from itertools import accumulate
from pathlib import Path

import regpipe

SOURCE = Path(regpipe.__file__).parent


def with_packages(name):
    return set(accumulate(name.split("."), "{}.{}".format))


def loaded_by(name, file):
    """Its own packages are left out: they have begun to load already."""
    named = []
    for statement in ast.parse(file.read_bytes()).body:
        if isinstance(statement, ast.ImportFrom):
            named += [f"{statement.module}.{each.name}" for each in statement.names]
        elif isinstance(statement, ast.Import):
            named += [each.name for each in statement.names]
    return set().union(*map(with_packages, named)) - with_packages(name)


def test_no_imports_go_round_in_a_circle():
    """Modules load only when needed, so a circle could show on a rare path alone."""
    files = {
        ".".join(file.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__"): file
        for file in SOURCE.rglob("*.py")
    }
    graph = {name: loaded_by(name, file) & files.keys() for name, file in files.items()}
    order = list(TopologicalSorter(graph).static_order())  # raises CycleError, which names the circle
    assert order.index("regpipe.errors") < order.index("regpipe.stages")
