"""The types and the base class that all sections of the settings share."""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, model_validator


class SettingsError(Exception):
    """The node can't start as it is set up. The text is for the administrator, and holds no secret."""


def _like(pattern: str, description: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text.strip()):
            raise ValueError(f"use {description}")
        return text.strip()

    return AfterValidator(check)


Port = Annotated[int, Field(ge=1, le=65535)]
Seconds = Annotated[float, Field(gt=0, le=86400)]
Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
AETitle = Annotated[str, _like(r"[ -\[\]-~]{1,16}", "up to 16 ASCII characters, and no backslash")]
Hl7Name = Annotated[str, _like(r"[ -%'-\[\]-{}]*", "ASCII characters other than | ~ \\ and &")]
"""It may have HL7's components, as in RIS^1.2.3^ISO."""
Name = Annotated[str, _like(r"[a-z0-9][a-z0-9_-]*", "lower-case letters, digits, - and _")]
"""A name must be in lower case, since the names of environment variables are read without regard to case."""


def nearest(name: str, known: list[str]) -> str:
    return get_close_matches(name, known, n=1, cutoff=0)[0]


class Section(BaseModel):
    """A section of the settings. It rejects unknown names, and reads a secret `x` from the file that `x_file` names."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _check_names_and_read_secrets(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        secrets = [
            name for name, field in cls.model_fields.items() if field.annotation in (SecretStr, SecretStr | None)
        ]
        known = [*cls.model_fields, *(f"{name}_file" for name in secrets)]
        for name in given:
            if name not in known:
                raise ValueError(f"there is no setting {name!r}; the nearest is {nearest(name, known)!r}")
        values = dict(given)
        for name in secrets:
            if path := values.pop(f"{name}_file", None):
                try:
                    values.setdefault(name, Path(str(path)).read_text(encoding="utf-8-sig").strip())
                except (OSError, UnicodeError) as error:
                    raise ValueError(f"{name}_file can't be read: {error}") from None
        return values
