"""The config as a whole, with the [output] and [compute] sections."""

from pathlib import Path
from typing import Literal, Self

from pydantic import ByteSize, Field, PositiveInt, PrivateAttr, field_validator, model_validator

from regpipe.config.data import DataConfig
from regpipe.config.delivery import ArchiveConfig, EmailConfig, PublishConfig, WebhookConfig
from regpipe.config.model import Check, ModelConfig, PredictConfig
from regpipe.config.report import Label, ReportConfig
from regpipe.config.section import OneOrMore, Section, Text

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


class Config(Section):
    title: Text | None = None
    data: DataConfig
    model: ModelConfig
    predict: PredictConfig = PredictConfig()
    labels: dict[str, Label] = Field(default_factory=dict)
    checks: OneOrMore[Check] = Field((), alias="check")
    report: ReportConfig = ReportConfig()
    output: OutputConfig = OutputConfig()
    email: EmailConfig | None = None
    archive: ArchiveConfig | None = None
    webhook: WebhookConfig | None = None
    publish: PublishConfig | None = None
    compute: ComputeConfig = ComputeConfig()

    _file: Path = PrivateAttr(Path("config.toml"))
    _output_dir: Path | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _checks_have_their_own_names(self) -> Self:
        if len({check.name for check in self.checks}) < len(self.checks):
            raise ValueError("two checks have the same name. Give each its own.")
        return self

    def located(self, file: Path, output_dir: Path | None = None) -> Self:
        located = self.model_copy()
        located._file = file.absolute()
        located._output_dir = output_dir and output_dir.absolute()
        return located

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
