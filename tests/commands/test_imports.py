import ast
import re
import subprocess
import sys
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


def test_a_small_fit_loads_nothing_that_it_does_not_use(job):
    lines = job.installed("fit", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
    imported = {line.split("|")[-1].strip() for line in lines}
    assert "polars" in imported
    unused = {"matplotlib", "weasyprint", "jinja2", "chardet", "sqlglot", "sqlalchemy", "xlsxwriter"}
    unused |= {"regpipe.deliver", "multiprocessing", "numpy.random"}
    assert not imported & unused
    # With any of these, all of scipy.special has loaded: see `defer_unused_imports`.
    assert not imported & {"scipy.special._basic", "numpy.f2py", "numpy.testing"}


SAME_FUNCTIONS = """
import sys
from regpipe.cli.startup import defer_unused_imports

defer_unused_imports()
from scipy import special

early = {name: getattr(special, name) for name in sys.argv[1:]}
assert not hasattr(special, "__all__"), "one of them needed the rest of the package"
from scipy import stats

assert stats.t.sf(0, 3) == 0.5 and special.comb(4, 2) == 6
assert all(name in special.__all__ and getattr(special, name) is early[name] for name in early)
"""


def test_the_special_functions_that_load_early_are_scipys_public_ones():
    source = "\n".join(file.read_text("utf-8") for file in SOURCE.rglob("*.py"))
    imports = re.findall(r"from scipy\.special import (.*)", source)
    used = {*re.findall(r"\bspecial\.([a-z]\w+)\(", source), *", ".join(imports).split(", ")} - {""}
    assert "stdtr" in used
    subprocess.run([sys.executable, "-c", SAME_FUNCTIONS, *used], check=True)
