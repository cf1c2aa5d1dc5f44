"""The config as a whole, with the [output] and [compute] sections."""

from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import ByteSize, Field, PositiveInt, PrivateAttr, create_model, field_validator, model_validator

from regpipe.analyses import ANALYSES
from regpipe.config.data import DataConfig, ExcludeConfig, Shaping
from regpipe.config.delivery import ArchiveConfig, EmailConfig, PublishConfig, WebhookConfig
from regpipe.config.findings import FindingsConfig
from regpipe.config.model import ModelConfig
from regpipe.config.report import Label, ReportConfig
from regpipe.config.section import WHEN_GIVEN, OneOrMore, Section, Text
from regpipe.errors import ConfigError
from regpipe.schema.analysis import Analysis
from regpipe.schema.roles import Roles

MIN_MEMORY = 500_000_000


class OutputConfig(Section):
    dir: Text | None = None
    tables: OneOrMore[Literal["csv", "xlsx"]] = ("csv",)
    keep: PositiveInt | None = None


class ComputeConfig(Section):
    workers: PositiveInt | None = None
    memory: ByteSize | None = None
    scheduler: Text | None = None
    scratch: Text | None = None

    @field_validator("memory")
    @classmethod
    def _is_enough(cls, memory: ByteSize | None) -> ByteSize | None:
        if memory is not None and memory < MIN_MEMORY:
            raise ValueError('regpipe needs at least "500MB". Give the unit, as in "4GB".')
        return memory


if TYPE_CHECKING:
    AnalysisSections = Section
else:
    AnalysisSections = create_model(
        "AnalysisSections",
        __base__=Section,
        **{
            each.name: (Annotated[each.setting.type, WHEN_GIVEN], Field(None, alias=each.setting.key))
            for each in ANALYSES
            if each.setting
        },
    )


class Config(AnalysisSections):
    title: Text | None = None
    data: DataConfig
    columns: dict[Text, Text] = Field(default_factory=dict)
    exclude: Annotated[OneOrMore[ExcludeConfig], WHEN_GIVEN] = ()
    model: ModelConfig
    findings: Annotated[FindingsConfig, WHEN_GIVEN] = FindingsConfig.model_construct()
    labels: dict[str, Label] = Field(default_factory=dict)
    report: Annotated[ReportConfig, WHEN_GIVEN] = ReportConfig.model_construct()
    output: Annotated[OutputConfig, WHEN_GIVEN] = OutputConfig.model_construct()
    email: Annotated[EmailConfig | None, WHEN_GIVEN] = None
    archive: Annotated[ArchiveConfig | None, WHEN_GIVEN] = None
    webhook: Annotated[WebhookConfig | None, WHEN_GIVEN] = None
    publish: Annotated[PublishConfig | None, WHEN_GIVEN] = None
    compute: Annotated[ComputeConfig, WHEN_GIVEN] = ComputeConfig.model_construct()

    _file: Path = PrivateAttr(Path("config.toml"))
    _output_dir: Path | None = PrivateAttr(None)
    _started: datetime = PrivateAttr(default_factory=lambda: datetime.now(UTC))
    _as_of: datetime | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _suits_the_model(self) -> Self:
        self.findings.check_focus(self.model)
        for analysis, settings in self.analyses:
            if analysis.setting and analysis.setting.check:
                analysis.setting.check(settings, self.model)
            for other in analysis.setting.rules_out if analysis.setting else ():
                if getattr(self, other):
                    raise ValueError(
                        f"[{analysis.name}] and [{other}] cannot be in one job. Make a config for each."
                    )
        return self

    @model_validator(mode="after")
    def _compares_like_with_like(self) -> Self:
        """Fills in `model.compare_within`, so that the saved run has it too."""
        names = self.data.unpivot and self.data.unpivot.names.casefold()
        keys = {key for key in self.model.group_by if key.casefold() == names}
        for analysis, settings in self.analyses:
            if analysis.setting and analysis.setting.compare_within:
                keys.update(analysis.setting.compare_within(settings, self.model))
        within = tuple(key for key in self.model.group_by if key in keys)
        if within and "compare_within" not in self.model.model_fields_set:
            vars(self)["model"] = self.model.model_copy(update={"compare_within": within})
        return self

    @property
    def analyses(self) -> list[tuple[Analysis, Any]]:
        """Those that this job runs, each with its settings."""
        given = ((each, getattr(self, each.name) if each.setting else None) for each in ANALYSES)
        return [(each, own) for each, own in given if (own or not each.setting) and each.applies(self.model)]

    @property
    def roles(self) -> Roles:
        """All that the job asks of the data's columns."""
        roles = self.model.roles
        for analysis, settings in self.analyses:
            if analysis.setting and analysis.setting.roles:
                roles = roles.merged(analysis.setting.roles(settings, self.model))
        return roles

    def located(self, file: Path, output_dir: Path | None = None) -> Self:
        located = self.model_copy()
        located._file = file.absolute()
        located._output_dir = output_dir and output_dir.absolute()
        return located

    def at_time(self, as_of: str | date | None) -> Self:
        """With another time for SQL's `current_date` and `now()`. One without a zone is in UTC."""
        timed = self.model_copy()
        try:
            moment = None if as_of is None else datetime.fromisoformat(str(as_of).strip())
            timed._as_of = moment and moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
        except (ValueError, OverflowError):
            raise ConfigError(
                "--as-of takes a date or a time, as in 2026-01-31 or 2026-01-31T06:00+01:00."
            ) from None
        return timed

    @property
    def as_of(self) -> datetime | None:
        return self._as_of

    @property
    def now(self) -> datetime:
        return self._as_of or self._started

    @property
    def shaping(self) -> Shaping:
        return Shaping(self.columns, self.exclude, self.now)

    @property
    def file(self) -> Path:
        return self._file

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return self._file.parent

    @property
    def output_dir(self) -> Path:
        typed = Path(self.output.dir).expanduser() if self.output.dir else Path("reports", self._file.stem)
        return (self._output_dir or self.folder / typed).resolve()
