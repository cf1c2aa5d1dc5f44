"""What all sections of the config share."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, TypeVar, get_origin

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


def _several(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_several)]


def read_by(read: Callable[[Any, Any], Any]) -> GetPydanticSchema:
    """`read(type, value)` is all of a key's validation, so a small job does not wait for one to be built."""
    return GetPydanticSchema(
        lambda kind, _: core_schema.no_info_plain_validator_function(partial(read, kind))
    )


@read_by
def WHEN_GIVEN(kind: Any, given: Any) -> Any:
    # Of a `OneOrMore`, only the tuple gets here.
    return TypeAdapter(kind).validate_python(_several(given) if get_origin(kind) is tuple else given)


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
