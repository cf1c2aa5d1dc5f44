"""What all sections of the config share."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, model_validator

from regpipe.errors import did_you_mean

T = TypeVar("T")

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])]


class Section(BaseModel):
    """Paths stay as typed; they start at `Config.folder`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, serialize_by_alias=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in given:
                if key not in known:
                    hint = did_you_mean(key, known) or f" The keys here are: {', '.join(known)}."
                    raise ValueError(f'unknown key "{key}".{hint}')
        return given
