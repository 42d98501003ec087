"""Has pydantic read and write a NamedTuple as an object: Annotated[Line, AS_OBJECT]."""

import typing
from typing import Any

from pydantic import GetCoreSchemaHandler, GetPydanticSchema
from pydantic_core import CoreSchema, core_schema
from typing_extensions import TypedDict


def _schema(kind: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
    make: Any = TypedDict
    fields = handler.generate_schema(make(kind.__name__, typing.get_type_hints(kind)))
    writing = core_schema.plain_serializer_function_ser_schema(kind._asdict, return_schema=fields)
    return core_schema.no_info_after_validator_function(
        lambda found: kind(**found), fields, serialization=writing
    )


AS_OBJECT = GetPydanticSchema(_schema)
