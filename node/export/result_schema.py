"""The JSON Schema of result.json. It derives from the dataclasses, so a new finding appears in it by itself."""

from typing import Any, NotRequired

from pydantic import TypeAdapter, with_config
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticOmit
from typing_extensions import TypedDict

from pleura.node.export.summaries import documented
from pleura.node.findings import Findings


@documented
class DicomObject(TypedDict):
    """A DICOM object of a result."""

    sop_class_uid: str
    sop_instance_uid: str
    series_uid: str
    series_number: int
    sop_instance_uids: NotRequired[list[str]]
    """All the images of a series of several, such as `outlines`."""


@with_config(use_attribute_docstrings=True, arbitrary_types_allowed=True)
class Result(TypedDict, total=False):
    """The content of `result.json`. What was not measured is null, and an earlier release's result lacks later keys."""

    format: int
    """It is 1. Later releases may add keys."""
    impression: str
    """The findings in a few sentences, for a report."""
    findings: Findings
    """Its fields take its place."""
    models: dict[str, str]
    """The version of each network's weights."""
    software: str
    """The version of pleura."""
    research_use_only: bool
    """Always true."""
    series_uid: str | None
    study_uid: str | None
    study_date: str | None
    """The date as YYYY-MM-DD."""
    study_time: str | None
    """The time as HH:MM:SS."""
    edition: int
    """It is 1, and one more for each replacement."""
    partial: bool
    """The scan ends inside the lungs."""
    objects: dict[str, DicomObject]
    """The result's DICOM objects, by their kind, such as `seg`."""


class _WithoutArrays(GenerateJsonSchema):
    """Leaves out the regions' arrays, which have no form in JSON."""

    def is_instance_schema(self, schema: Any) -> Any:
        raise PydanticOmit


def result_schemas(location: str) -> dict[str, Any]:
    """Return the schemas that belong at `location`: `Result`, and its parts under names that begin with that."""
    result = TypeAdapter(Result).json_schema(ref_template=location + "Result.{model}", schema_generator=_WithoutArrays)
    parts = result.pop("$defs")
    findings = parts.pop("Findings")
    del parts["Region"], parts["Label"], findings["properties"]["regions"], result["properties"]["findings"]
    result["properties"] = findings["properties"] | result["properties"]
    return {"Result": result} | {f"Result.{name}": part for name, part in parts.items()}
