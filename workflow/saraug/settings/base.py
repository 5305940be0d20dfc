"""The base class and field types of all settings, and the formatting of validation errors."""

from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from saraug.errors import InputError, suggest_name

IMPORT_PATH = r"[A-Za-z_][\w.]*:[A-Za-z_]\w*"


def _to_list(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    return list(value) if isinstance(value, list | tuple | range | set) else [value]


AsList = BeforeValidator(_to_list)
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.]*$")]
Names = Annotated[list[str], AsList, Field(min_length=1)]
Numbers = Annotated[list[float], AsList, Field(min_length=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]


def _accepts_literal(annotation: Any) -> bool:
    return any(get_origin(option) is Literal for option in (annotation, *get_args(annotation)))


class Settings(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True, validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys_and_lowercase_literals(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        annotations = {field.alias or name: field.annotation for name, field in cls.model_fields.items()}
        for key in values:
            if key not in annotations:
                raise ValueError(f"unknown key '{key}'. {suggest_name(str(key), annotations)}")
        return {
            key: value.lower() if isinstance(value, str) and _accepts_literal(annotations[key]) else value
            for key, value in values.items()
        }

    @classmethod
    def validate_config(cls, values: Any, key_path: str = "") -> Self:
        """Validate `values`. Raises `InputError` with one line per error, each prefixed with `key_path`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError("\n".join(_format_error(details, key_path) for details in error.errors())) from None

    def to_dict(self) -> dict[str, Any]:
        """Return the settings as JSON values, keyed as in a config file."""
        return self.model_dump(mode="json", by_alias=True)


def _format_error(details: Any, key_path: str) -> str:
    key = ".".join(str(part) for part in (key_path, *details["loc"]) if part != "") or "config"
    if details["type"] == "value_error":
        return f"{key}: {details['ctx']['error']}"
    if details["type"] == "missing":
        return f"{key}: this key is required. Add it."
    return f"{key}: {details['msg']}, but it is {details['input']!r}."
