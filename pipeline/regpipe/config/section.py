"""What all sections of the config share."""

from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetPydanticSchema,
    StringConstraints,
    TypeAdapter,
    model_validator,
)
from pydantic_core import core_schema

T = TypeVar("T")

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])]
# A section whose validator is built only if the config has it, which spares a small job some start-up.
WHEN_GIVEN = GetPydanticSchema(
    lambda kind, _: core_schema.no_info_plain_validator_function(
        lambda v: TypeAdapter(kind).validate_python(v)
    )
)


class UnknownKeys(ValueError):
    def __init__(self, keys: list[str], known: list[str]) -> None:
        super().__init__(f'unknown key "{keys[0]}".')
        self.keys, self.known = keys, known


class Section(BaseModel):
    """Paths stay as typed; they start at `Config.folder`."""

    model_config = ConfigDict(
        frozen=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
        defer_build=True,
        hide_input_in_errors=True,  # a value may hold a password
    )

    @classmethod
    def known_keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        known = cls.known_keys()
        if isinstance(given, dict) and (unknown := [key for key in given if key not in known]):
            raise UnknownKeys(unknown, known)
        return given
