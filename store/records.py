"""The base of the store's records. The API sends them as they are, and documents each field by its docstring."""

from typing import Annotated, Any, Self

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from store.values import T

Internal = Annotated[T, Field(exclude=True)]
"""Marks a field that the API doesn't send."""


class Record(BaseModel):
    model_config = ConfigDict(
        from_attributes=True, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )

    @classmethod
    def from_row(cls, row: sa.Row[Any], **given: Any) -> Self:
        return cls.model_validate(row._asdict() | given)


class Failure(TypedDict):
    code: str
    """Stable, and meant for programs. New codes may appear."""
    message: str
