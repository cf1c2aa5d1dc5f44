"""`index.html` in the output folder: the kept runs, with their verdicts."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from html import escape
from pathlib import Path

from regpipe.errors import DataError
from regpipe.runs import durable
from regpipe.runs.folder import OutputFolder
from regpipe.runs.history import ID_FORMAT, Entry

FILE, OURS = "index.html", '<meta name="generator" content="regpipe">'
STYLE = """
body { font: 1rem/1.4 system-ui, sans-serif; color: #1c2733; max-width: 50rem; margin: auto; padding: 1rem; }
table { width: 100%; border-spacing: 0; text-align: left; }
th, td { vertical-align: top; padding: 0.35rem 0.6rem 0.35rem 0; border-top: 1px solid #c6cdd5; }
a { color: #0b62a4; }
b { color: #b03a0a; }
"""


def write_index(output: OutputFolder, judge: Callable[[Path], tuple[str, bool]]) -> list[str]:
    """Returns notices. `judge` gives the verdict of a run that did not record its own."""
    file, title = output.folder / FILE, escape(output.config.title or output.config.file.stem)
    try:
        if file.exists() and OURS.encode() not in file.read_bytes():
            return [f"{file} is not regpipe’s, so it was left alone. Move it to get the list of runs."]
        rows = "\n".join(_row(entry, judge) for entry in output.own())
        page = f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">{OURS}
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}: runs</title><style>{STYLE}</style></head>
<body><h1>{title}</h1><table><thead><tr><th>Run (UTC)</th><th>Verdict</th><th>Open</th></tr></thead>
<tbody>\n{rows}\n</tbody></table></body></html>\n"""
        with output.temporary("index") as work:
            (work / FILE).write_bytes(page.encode(errors="replace"))
            durable.move(work / FILE, file)
    except OSError as error:  # the run itself is whole
        return [f"{file} could not be written: {error.strerror}."]
    return []


def _row(entry: Entry, judge: Callable[[Path], tuple[str, bool]]) -> str:
    run, (headline, attention) = entry.folder.name, entry.verdict or ("This run cannot be read", True)
    if not entry.verdict:
        with suppress(DataError):
            headline, attention = judge(entry.folder)
    when = run
    with suppress(ValueError):
        when = f"{datetime.strptime(run, ID_FORMAT):%Y-%m-%d %H:%M:%S}"
    links = [
        f'<a href="{run}/report.{form}">{form.upper()}</a>'
        for form in ("html", "pdf")
        if (entry.folder / f"report.{form}").exists()
    ]
    said = f"<b>{escape(headline)}</b>" if attention else escape(headline)
    opened = " ".join([*links, f'<a href="{run}/">folder</a>'])
    return f"<tr><td>{when}{' (trial)' * entry.trial}</td><td>{said}</td><td>{opened}</td></tr>"
