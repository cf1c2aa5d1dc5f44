"""The report's last section: what it was made from, as the run recorded it."""

import json
import re
from typing import Any

from regpipe.report.content import Provenance
from regpipe.report.numbers import count
from regpipe.report.words.rows import unused
from regpipe.runs.saved import SavedRun

MOST_REASONS = 1_000
FOR_OWNERS = (
    "The input files and the other settings cover other groups too. The sender of this report keeps them, "
    "with their checksums, under the id of this run."
)


def provenance(run: SavedRun) -> Provenance:
    manifest = run.manifest
    facts = [("Run", [f"{manifest.run_id}, of {manifest.config_name}"])]
    to_predict = manifest.predict_data.inputs if manifest.predict_data else ()
    inputs = {"Input": manifest.data.inputs, "Also read": manifest.data.side_inputs, "To predict": to_predict}
    for role, files in inputs.items():
        for each in () if run.partial else files:
            facts.append((role, [f"{each.name}, {count(each.rows, 'row')}", f"SHA-256 {each.sha256}"]))
    if run.partial:
        facts.append(("Input", [FOR_OWNERS]))
    facts.append(("Rows", [f"{manifest.rows_used:,} used", *unused(manifest.rows_excluded, MOST_REASONS)]))
    if manifest.data.steps:
        facts.append(("Steps", list(manifest.data.steps)))
    if manifest.as_of:
        facts.append(("As of", [f"{manifest.as_of:%Y-%m-%d %H:%M:%S} UTC"]))
    facts.append(("Versions", [", ".join(f"{name} {each}" for name, each in manifest.versions.items())]))
    return Provenance(facts, _as_toml(manifest.config))


def _as_toml(config: dict[str, Any]) -> str:
    plain, tables = [], []
    for name, given in config.items():
        if isinstance(given, dict):
            tables += [f"[{name}]", *_pairs(given)] if given else []
        elif isinstance(given, list) and all(isinstance(each, dict) for each in given):
            tables += [line for each in given for line in (f"[[{name}]]", *_pairs(each))]
        else:
            plain += _pairs({name: given})
    return "\n".join(plain + tables)


def _pairs(table: dict[str, Any]) -> list[str]:
    return [
        f"{key if re.fullmatch('[A-Za-z0-9_-]+', key) else _value(key)} = {_value(value)}"
        for key, value in table.items()
        if value is not None
    ]


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_pairs(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return json.dumps(value, ensure_ascii=False)
