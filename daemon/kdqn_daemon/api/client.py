"""Calls an action through the API that a cloud's catalog lists."""

import urllib.parse
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import pydantic
import pydantic_core
from keystoneauth1 import adapter, exceptions
from openstack.connection import Connection

from kdqn_daemon.actions.caller import LONGEST_PAGE
from kdqn_daemon.cloud import connection
from kdqn_daemon.errors import KdqnError

if TYPE_CHECKING:
    from kdqn_daemon.api.routes import Answer, Route

SERVICE_TYPE = "kdqn"
TIMEOUT_SECONDS = 300  # the API bounds its own work
RETRIES = 2  # an order has a key, so sending it again is safe


class Forbidden(KdqnError):
    pass


class Client:
    def __init__(self, http: adapter.Adapter) -> None:
        self._http = http

    @classmethod
    def in_catalog(cls, cloud: Connection) -> Self | None:
        config = cloud.config
        http = adapter.Adapter(
            cloud.session,
            service_type=SERVICE_TYPE,
            interface=config.get_interface(SERVICE_TYPE),
            region_name=config.get_region_name(SERVICE_TYPE),
            endpoint_override=config.get_endpoint(SERVICE_TYPE),
            connect_retries=RETRIES,
            status_code_retries=RETRIES,
            status_code_retry_delay=3,
            retriable_status_codes=[429],
        )
        with connection.translating("log in"):
            try:
                return cls(http) if http.get_endpoint() else None
            except exceptions.EndpointNotFound:
                return None

    def ask(
        self, action: Callable[..., Any], args: Sequence, kwargs: Mapping[str, Any], reason: str
    ) -> "Answer":
        """Return all the pages of a list, up to the action's own limit if it has one."""
        from kdqn_daemon.api.routes import ROUTES, Access

        if not (route := next((each for each in ROUTES if each.action is action), None)):
            raise KdqnError("The API takes no file. Use --export, or run this on a controller.")
        given = pydantic_core.to_jsonable_python(route.signature.bind(*args, **kwargs).arguments)
        if route.access == Access.ACT:
            given["reason"] = reason
        wanted = given.get("limit")
        answer = self._page(route, given | _limit(wanted, 0))
        while answer.next and len(answer.result) != wanted:
            more = given | _limit(wanted, len(answer.result)) | {"marker": answer.next}
            page = self._page(route, more)
            answer.result, answer.next = answer.result + page.result, page.next
        return answer

    def _page(self, route: "Route", given: dict[str, Any]) -> "Answer":
        from kdqn_daemon.api.routes import PREFIX

        in_path = {name: urllib.parse.quote(str(given.pop(name)), "") for name in route.in_path}
        with connection.translating("reach the kdqn API"):
            response = self._http.request(
                PREFIX + route.path.format_map(in_path),
                route.method,
                **{"params" if route.method == "GET" else "json": given},
                headers={"Idempotency-Key": uuid.uuid4().hex},
                timeout=TIMEOUT_SECONDS,
                raise_exc=False,
            )
        try:
            if response.ok:
                return route.answer.model_validate_json(response.content)
            message = response.json()["message"]
        except pydantic.ValidationError as error:
            raise KdqnError("The kdqn command and the API are of different releases") from error
        except (ValueError, LookupError, TypeError):
            message = f"The kdqn API answered {response.status_code} {response.reason}"
        raise (Forbidden if response.status_code == 403 else KdqnError)(message)


def _limit(wanted: int | None, held: int) -> dict[str, int]:
    return {"limit": min(wanted - held, LONGEST_PAGE)} if wanted else {}
