"""The parts of a route's request, as models made from its action's signature."""

from typing import Annotated, Any

import pydantic

from kdqn_daemon.actions.caller import LONGEST_PAGE, Id, Limit, Reason
from kdqn_daemon.api.routes import Access, Route


class Headers(pydantic.BaseModel):
    key: Annotated[str, pydantic.Field(pattern=r"^[A-Za-z0-9_-]{8,128}$")] = pydantic.Field(
        alias="Idempotency-Key", description="New for each order, and the same if it is sent again."
    )


def models(route: Route) -> dict[str, type[pydantic.BaseModel]]:
    """Return them by flask-openapi3's name for each part."""
    fields: dict[str, Any] = {
        name: (each.annotation, ... if each.default is each.empty else each.default)
        for name, each in route.signature.parameters.items()
    }
    if route.is_list and not route.is_log:
        fields |= {"limit": (Limit, LONGEST_PAGE), "marker": (Id, 0)}
    if route.access == Access.ACT:
        fields["reason"] = (Reason, "")
    parts = {"path": {name: fields.pop(name) for name in route.in_path}}
    parts["query" if route.method == "GET" else "body"] = fields
    title, strict = (
        route.answer.__name__.removesuffix("Answer"),
        pydantic.ConfigDict(extra="forbid"),
    )
    found: dict[str, type[pydantic.BaseModel]] = {
        part: pydantic.create_model(title + part.title(), __config__=strict, **its)
        for part, its in parts.items()
        if its
    }
    return found | ({"header": Headers} if route.access == Access.ACT else {})
