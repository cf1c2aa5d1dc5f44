"""`regpipe.fit`: the same fit as the command's, from a frame to frames."""

import html
import shutil
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import ValidationError

from regpipe import report
from regpipe.analyses import ANALYSES, TABLES, saving
from regpipe.analyses.fleet import Fleet, Surroundings
from regpipe.analyses.partition import AnalysedPart, check_settings, computations
from regpipe.analyses.predictions.compute import predictions
from regpipe.config import Config
from regpipe.config.data import DataConfig
from regpipe.config.model import ModelConfig
from regpipe.config.read import explain
from regpipe.engine.limits import default_workers
from regpipe.engine.progress import Progress
from regpipe.engine.threads import in_threads
from regpipe.engine.workers import Workers
from regpipe.errors import ConfigError, did_you_mean
from regpipe.load import cleaned
from regpipe.model.groups import Groups
from regpipe.prepare import read_frame, type_frame
from regpipe.runs.history import ID_FORMAT
from regpipe.runs.saved import SavedRun
from regpipe.schema.roles import Roles
from regpipe.tables.part import augmented, model_frame

FRAME = "a frame"
NOTEBOOK_FRAME = (
    '<iframe title="Report" sandbox="allow-scripts allow-downloads" '
    'style="width: 100%; height: 40rem; border: 0; background: white" srcdoc="{}"></iframe>'
)
COMMANDS_ONLY = ("data", "model", "output", "compute", "email", "archive", "webhook", "publish")


@dataclass(frozen=True, repr=False)
class Result:
    """The tables of a fit, as Polars frames. Each is put together when it is first asked for.

    Every table is an attribute: `coefficients`, `glance`, `pooling`, `checks` and so on. One that does not
    apply to this fit is None.
    """

    _input: pl.DataFrame
    _config: Config
    _analysed: AnalysedPart
    _fleet: Fleet
    _tables: dict[str, pl.DataFrame | None] = field(default_factory=dict)

    def __repr__(self) -> str:
        plan = self._analysed.part.plan
        fitted = f"{plan.fitted.sum():,} of {len(plan.groups):,} groups fitted"
        return f"<regpipe.Result {plan.model.formula}: {fitted}>"

    def __getattr__(self, name: str) -> Any:
        if name not in TABLES or TABLES[name].internal:
            raise AttributeError(f"A result has no {name!r}.{did_you_mean(name, TABLES)}")
        if name not in self._tables:
            self._tables[name] = self._fleet.table(name)
        return self._tables[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(name for name, spec in TABLES.items() if not spec.internal)]

    @cached_property
    def augmented(self) -> pl.DataFrame:
        return augmented(self._input, self._analysed.by_row, list(self._config.roles.conditions))

    @property
    def notices(self) -> list[str]:
        """The warnings that a run of the command would print."""
        return self._fleet.notices

    def predict(self, new: Any) -> pl.DataFrame:
        """The `predictions` table. Without the group's columns, a row goes to every group."""
        model, new = self._config.model, _as_polars(new)
        needed = set(model.parsed.predictor_columns) - set(model.group_by)
        given = {name.strip().casefold() for name in new.columns}
        roles = {n: role for n, role in model.roles.by_column.items() if n in needed or n.casefold() in given}
        typed, columns = type_frame(new, Roles(roles), like=self._fleet.around.account.columns)
        rows = typed.drop(".row").rename({column.input_name: column.name for column in columns})
        found, notices = predictions(self._fleet.fits, [rows])
        for notice in notices:
            warnings.warn(notice, stacklevel=2)
        return found

    def report(self, file: str | Path) -> Path:
        """Writes the report to a file whose name ends in .pdf or .html."""
        file = Path(file).expanduser()
        if (form := file.suffix.lower()[1:]) not in ("pdf", "html"):
            raise ConfigError(f"A report's file name ends in .pdf or .html, and {file.name} does not.")
        with tempfile.TemporaryDirectory(prefix="regpipe-") as name:
            folder, now = Path(name), datetime.now(UTC)
            saving.write_tables(saving.tables_of(self._fleet), folder, self.augmented, ())
            manifest = saving.manifest_of(self._fleet, self._config, now.strftime(ID_FORMAT), now, trial=True)
            # In this process: a spawned worker would run the caller's script again.
            for notice in report.render(
                SavedRun(folder, manifest), self._config, folder, Workers(), Progress(), [form]
            ):
                warnings.warn(notice, stacklevel=2)
            shutil.copyfile(folder / f"report.{form}", file)
        return file

    def _repr_html_(self) -> str:
        """In a frame of its own, so that its styles and the notebook's stay apart."""
        with tempfile.TemporaryDirectory(prefix="regpipe-") as folder:
            page = self.report(Path(folder, "report.html")).read_text("utf-8")
        return NOTEBOOK_FRAME.format(html.escape(page))


def fit(
    frame: Any,
    formula: str,
    group_by: str | Sequence[str] = (),
    *,
    workers: int | None = None,
    as_of: str | date | None = None,
    **settings: Any,
) -> Result:
    """Fits `formula` to each group of a Polars, pandas or Arrow table.

    `settings` are the keys of a config's [model] and [data], such as `weights="1 / x"`, and its other
    sections, such as `checks=[{"name": "Tight", "require": "sigma < 2"}]`.

    Raises `regpipe.errors.ConfigError` for a wrong formula, option or column name, and
    `regpipe.errors.DataError` for a value that cannot be read or if no group can be fitted.
    """
    config = _config({"formula": formula, "group_by": group_by or None} | settings).at_time(as_of)
    model, roles = config.model, config.roles
    check_settings(config)
    threads = workers or default_workers()
    typed, account = read_frame(_as_polars(frame), config.data, roles, config.shaping)
    columns = account.columns
    rows = model_frame(typed, columns, list(roles.conditions)).rechunk()
    groups = Groups.of(rows, model.group_by, model.order_by, threads)
    # Keys are nearly always clean, which the distinct ones show at a fraction of the cost.
    if unclean := [key for key in model.group_by if _needs_cleaning(groups.keys[key])]:
        rows = rows.with_columns(cleaned(rows[key].cast(pl.String)) for key in unclean)
        groups = Groups.of(rows, model.group_by, model.order_by, threads)
    wanted = [each for each in computations(config, columns, rows) if not each.analysis.needs_runs]
    analysed = AnalysedPart.of(rows, groups, wanted, threads)
    around = Surroundings(config.data, account, config.folder, now=config.now)
    fleet = Fleet(analysed.part, analysed.computations, analysed.frames, around)
    # Nearly every caller wants these, and each takes one thread.
    mains = [(fleet, "coefficients"), (analysed.part, "by_row"), (analysed.part, "glance")]
    in_threads(lambda each: getattr(*each), mains, threads)
    return Result(typed, config, analysed, fleet)


def _config(settings: dict[str, Any]) -> Config:
    """The config that says the same. An analysis's section also goes by the analysis's name."""
    keys = {each.name: each.setting.key for each in ANALYSES if each.setting}
    given = {keys.get(name, name): value for name, value in settings.items() if value is not None}
    sections = {
        key: given.pop(key) for key in Config.known_keys() if key in given and key not in COMMANDS_ONLY
    }
    data = {key: given.pop(key) for key in DataConfig.known_keys() if key in given} | given.pop("data", {})
    if source := next((key for key in ("path", "database", "database_env", "query") if key in data), None):
        raise ConfigError(f"regpipe.fit takes its data as a frame, and so no {source}.")
    try:
        model = ModelConfig.model_validate(given)
        config = Config.model_validate({"data": data | {"path": FRAME}, "model": model, **sections})
    except ValidationError as error:
        raise ConfigError(explain(error)) from None
    return config.located(Path("regpipe.fit"))


def _as_polars(table: Any) -> pl.DataFrame:
    if isinstance(table, pl.LazyFrame):
        return table.collect()
    if not hasattr(table, "__arrow_c_stream__"):
        raise TypeError(f"regpipe takes a Polars, pandas or Arrow table, not {type(table).__name__}.")
    return table if isinstance(table, pl.DataFrame) else pl.DataFrame(table)


def _needs_cleaning(keys: pl.Series) -> bool:
    if keys.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False
    return not cleaned(text := keys.cast(pl.String)).equals(text)
