"""The WSGI application. keystonemiddleware stands in front of it."""

import hashlib
import importlib.metadata
import threading
import uuid
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

import cachetools
import flask
import flask_openapi3
import limits
import pydantic
from oslo_config import cfg
from oslo_context.context import RequestContext
from oslo_log import log
from werkzeug import exceptions

from kdqn_daemon.actions import audit, explain
from kdqn_daemon.actions.caller import Caller
from kdqn_daemon.actions.sources import Source
from kdqn_daemon.api import lanes, policy, requests, routes
from kdqn_daemon.api.routes import PREFIX, ROUTES, Access, Problem, Route
from kdqn_daemon.cloud.connection import CloudError
from kdqn_daemon.errors import KdqnError, NotFound
from kdqn_daemon.serving.control import DaemonUnreachable
from kdqn_daemon.store.database import DatabaseError

LOG = log.getLogger(__name__)
T = TypeVar("T")
MAX_BODY_BYTES = 2**18
FRESH_SECONDS = 5
BURST_SECONDS = 5
STATUSES: dict[type[KdqnError], int] = {
    NotFound: 404,
    audit.Repeated: 409,
    **dict.fromkeys((DatabaseError, DaemonUnreachable, CloudError), 503),
}
# keystonemiddleware and waitress write the bodies of the first three.
PROBLEMS: Any = dict.fromkeys((401, 413, 431))
PROBLEMS |= dict.fromkeys((400, 403, 404, 409, 422, 429, 503), Problem)
TOKEN: Any = {"type": "apiKey", "in": "header", "name": "X-Auth-Token"}


class _Sparing(Source):
    """However many people look, the process that ranks is asked each thing only now and then."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        super().__init__(conf)
        cache: Any = cachetools.TTLCache(8, FRESH_SECONDS)
        self._ask = cachetools.cached(cache, condition=threading.Condition())(super().daemon)

    def daemon(self, command: Callable[[Any], Awaitable[T]]) -> T:
        return self._ask(command)


class Api:
    def __init__(self, conf: cfg.ConfigOpts, by_lane: Mapping[routes.Lane, lanes.Lane]) -> None:
        self._source, self._lanes, self._enforcer = _Sparing(conf), by_lane, policy.enforcer(conf)
        self._rate = limits.RateLimitItemPerSecond(
            conf.api.requests_per_second * BURST_SECONDS, BURST_SECONDS
        )
        self._limiter = limits.strategies.FixedWindowRateLimiter(limits.storage.MemoryStorage())
        self._turn = threading.Lock()  # the limiter, and a reload of the policy, are for one thread
        self.app = app = flask_openapi3.OpenAPI(
            __name__,
            info=flask_openapi3.Info(title="kdqn", version=importlib.metadata.version("nova-kdqn")),
            security_schemes={"token": TOKEN},
            responses=PROBLEMS,
            validation_error_status=400,
            validation_error_model=Problem,
            validation_error_callback=_malformed,
            doc_ui=False,
            static_folder=None,
        )
        app.config.update(MAX_CONTENT_LENGTH=MAX_BODY_BYTES, PROVIDE_AUTOMATIC_OPTIONS=False)
        app.before_request(self._admit)
        app.register_error_handler(Exception, _problem)
        # Each endpoint is named after its policy, so one that has none is refused to all.
        app.add_url_rule(f"{PREFIX}/openapi.json", policy.DOCUMENT, lambda: app.api_doc)
        app.add_url_rule(f"{PREFIX}/rules", policy.RULES, self._rules)
        for route in ROUTES:
            self._add(route)

    def _add(self, route: Route) -> None:
        def view(header: requests.Headers | None = None, **parts: pydantic.BaseModel) -> Any:
            arguments = {name: value for part in parts.values() for name, value in part}
            answer = self._answer(route, arguments, header.key if header else None)
            return flask.Response(answer.model_dump_json(), mimetype="application/json")

        view.__annotations__ = requests.models(route)
        getattr(self.app, route.method.lower())(
            PREFIX + route.path.replace("{", "<").replace("}", ">"),
            endpoint=route.policy,
            operation_id=route.name,
            summary=route.summary,
            description=f"Policy: {route.policy}",
            responses={200: route.answer},
            security=[{"token": []}],
        )(view)

    def _passes(self, rule: str, project: str | None = None) -> bool:
        values, target = flask.g.context.to_policy_values(), {"project_id": project or ""}
        credentials = {**values, "project_name": flask.g.context.project_name}
        with self._turn:
            return self._enforcer.authorize(rule, target, credentials)

    def _rules(self) -> dict[str, list[str]]:
        return {"result": [route.policy for route in ROUTES if self._passes(route.policy)]}

    def _admit(self) -> None:
        """It runs before the body is parsed."""
        flask.g.context = context = RequestContext.from_environ(flask.request.environ)
        if not context.user_id:
            raise exceptions.Unauthorized
        with self._turn:
            if not self._limiter.hit(self._rate, context.user_id):
                raise exceptions.TooManyRequests("Too many requests", retry_after=BURST_SECONDS)
        if not (rule := flask.request.endpoint) or self._passes(rule):
            return  # with no endpoint, Flask refuses it
        # A member may pass for a server of their own. Another's is as if it did not exist.
        if not (self._passes(rule, context.project_id) and context.project_id):
            raise exceptions.Forbidden(f"The policy {rule} does not allow this")
        try:
            server = uuid.UUID((flask.request.view_args or {})["server"])
        except (KeyError, ValueError):
            raise exceptions.Forbidden(f"The policy {rule} does not allow this") from None
        if not self._passes(rule, explain.owner(Caller(self._source, ""), server)):
            raise explain.unknown(server)

    def _answer(self, route: Route, arguments: dict[str, Any], key: str | None) -> routes.Answer:
        context = flask.g.context
        caller = Caller(self._source, context.user_name, context.user_id)
        if route.access == Access.ACT:
            caller.reason = arguments.pop("reason")
            caller.key = hashlib.sha256(f"{context.user_id} {key}".encode()).hexdigest()
        limit, marker, following = arguments.get("limit", 0), 0, None
        if route.is_list and not route.is_log:
            limit, marker = arguments.pop("limit"), arguments.pop("marker")
        if route.lane:
            result = self._lanes[route.lane].call(route.action, caller, arguments)
        else:
            result = route.action(caller, **arguments)
        if route.is_log:
            following = result[-1].id if len(result) == limit else None
        elif route.is_list:
            following = marker + limit if len(result) > marker + limit else None
            result = result[marker : marker + limit]
        return route.answer.model_construct(
            result=result, notes=caller.notes, faults=caller.faults, next=following
        )


def _malformed(error: pydantic.ValidationError) -> flask.Response:
    first = error.errors(include_input=False)[0]
    where = ".".join(map(str, first["loc"])) or "the body must be a JSON object"
    return flask.make_response({"message": f"{where}: {first['msg']}"}, 400)


def _problem(error: Exception) -> Any:
    if isinstance(error, KdqnError):
        return {"message": str(error)}, STATUSES.get(type(error), 422)
    if isinstance(error, RecursionError):  # from JSON that is nested without end
        return {"message": "The body is nested too deeply"}, 400
    if isinstance(error, exceptions.HTTPException):
        headers = [each for each in error.get_headers() if each[0] != "Content-Type"]
        return {"message": error.description}, error.code, headers
    LOG.error("%s %s failed", flask.request.method, flask.request.endpoint, exc_info=error)
    return {"message": "The API has a fault; see its log"}, 500
