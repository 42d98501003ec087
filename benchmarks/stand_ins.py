"""Heat and Prometheus in memory, over HTTP, for what the real ones cannot be made to do.

They follow what tests/live shows of the real ones: a request is accepted before it takes effect,
and a signal during a cooldown is accepted and dropped.
"""

import datetime
import http.server
import json
import threading
import time
import urllib.parse
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Answer = tuple[int, Any]
ABSENT = 404, {"error": {"message": "It could not be found."}}


@dataclass
class Stack:
    """One group, `replicas`, with the parameter `size` and the policies `out` and `in`."""

    name: str
    members: dict[str, float] = field(default_factory=dict)  # server to when it was created
    load: dict[str, float] = field(default_factory=dict)  # by server; the rest report nothing
    status: str = "CREATE_COMPLETE"
    reason: str = ""
    updates: int = 0
    changed_at: float = 0
    tags: list[str] = field(default_factory=list)
    parameters: dict[str, Any] = field(default_factory=lambda: {"size": 1})
    step: int = 1
    policies: dict[str, Any] = field(default_factory=dict)  # properties, if other than step
    bounds: dict[str, int] = field(default_factory=dict)  # the group's min_size and max_size
    cooldown: float = 0
    cooldown_end: float = 0
    requests: list[int] = field(default_factory=list)  # the size that each asked for
    obeys: bool = True  # whether a request takes effect at once

    def resize(self, size: int, now: float) -> None:
        self.updates += 1
        self.status, self.cooldown_end = "UPDATE_COMPLETE", now + self.cooldown
        for index in range(len(self.members), size):
            self.members[f"{self.name}-{self.updates}-{index}"] = now
        self.members = dict(list(self.members.items())[len(self.members) - size :])

    def fail(self, reason: str) -> None:
        self.updates += 1
        self.status, self.reason = "UPDATE_FAILED", reason


class StandIns:
    def __init__(self, clock: Callable[[], float] = time.time, heat_seconds: float = 0) -> None:
        self.clock, self.heat_seconds = clock, heat_seconds
        self.stacks: dict[str, Stack] = {}
        self.answer_to_changes: Answer | None = None  # replaces Heat's own
        self.past: list[dict[str, Any]] = []  # series for range queries
        self.warnings: list[str] = []  # which mark Prometheus's replies as partial
        self.heat_calls = 0
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.answer = self.answer  # type: ignore[attr-defined]
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def options(self) -> str:
        return (
            f"[cloud]\nauth_type = none\nendpoint = {self.url}/v1/project\n"
            f"[prometheus]\nurl = {self.url}\n"
        )

    def add(self, name: str, size: int, load: float, **fields: Any) -> Stack:
        stack = self.stacks[name] = Stack(name, **fields)
        stack.members = {f"{name}-{index}": self.clock() - 86400 for index in range(size)}
        stack.load = dict.fromkeys(stack.members, load)
        return stack

    def answer(self, method: str, url: str, body: bytes) -> Answer:
        path = urllib.parse.urlsplit(url).path.strip("/").split("/")
        if path[0] == "api":
            return self._prometheus(
                {k: v[0] for k, v in urllib.parse.parse_qs(body.decode()).items()}
            )
        if path[2:3] != ["stacks"]:
            links = [{"rel": "self", "href": f"{self.url}/v1"}]
            return 200, {"versions": [{"id": "v1.0", "status": "CURRENT", "links": links}]}
        self.heat_calls += 1
        time.sleep(self.heat_seconds)
        if method != "GET" and self.answer_to_changes:
            return self.answer_to_changes
        request = json.loads(body or "{}")
        if len(path) == 3:
            self.stacks[request["stack_name"]] = Stack(request["stack_name"])
        name = request.get("stack_name") or path[3]
        if (stack := self.stacks.get(name.removesuffix(".nested"))) is None:
            return ABSENT
        if method == "GET":
            return 200, self._read(stack, name, path[5:])
        self._change(stack, method, path[5:], request)
        return 202, None

    def _change(self, stack: Stack, method: str, path: list[str], request: Any) -> None:
        if method == "DELETE":
            del self.stacks[stack.name]
            return
        stack.parameters |= request.get("parameters", {})
        stack.tags = [request["tags"]] if "tags" in request else stack.tags
        size = int(stack.parameters["size"])
        if path:
            size = len(stack.members) + stack.step * (1 if path[1] == "out" else -1)
            size = max(
                min(size, stack.bounds.get("max_size", size)), stack.bounds.get("min_size", 0)
            )
        stack.requests.append(size)
        if stack.obeys and not (path and self.clock() < stack.cooldown_end):
            stack.resize(size, self.clock())

    def _read(self, stack: Stack, name: str, path: list[str]) -> Any:
        if not path:
            state = {"stack_status": stack.status, "stack_status_reason": stack.reason}
            facts = {"parameters": stack.parameters, "tags": stack.tags}
            return {
                "stack": {
                    "stack_name": name,
                    "id": name,
                    "updated_time": _iso(stack.changed_at + stack.updates),
                    **state,
                    **facts,
                }
            }
        if path[-1] == "metadata":
            return {"metadata": {"cooldown_end": {_iso(stack.cooldown_end): ""}}}
        if path[-1] == "template":
            steps = {"out": stack.step, "in": -stack.step}
            policies = {key: {"scaling_adjustment": steps[key]} for key in steps} | stack.policies
            resources = policies | {"replicas": stack.bounds}
            return {"resources": {key: {"properties": resources[key]} for key in resources}}
        if name != stack.name:
            rows = [(key, "OS::Nova::Server", key, at) for key, at in stack.members.items()]
        else:
            rows = [("replicas", "OS::Heat::AutoScalingGroup", f"{name}.nested", 0)]
            rows += [(key, "OS::Heat::ScalingPolicy", key, 0) for key in ("out", "in")]
        return {"resources": [_resource(name, *row) for row in rows]}

    def _prometheus(self, form: dict[str, str]) -> Answer:
        if "((" in form["query"]:
            return 400, {"status": "error", "error": "parse error: unclosed left parenthesis"}
        if "start" in form:
            start, end = float(form["start"]), float(form["end"])
            kind, result = (
                "matrix",
                [
                    row | {"values": [each for each in row["values"] if start <= each[0] <= end]}
                    for row in self.past
                ],
            )
        else:
            kind, result = (
                "vector",
                [
                    {"metric": {"instance_id": server}, "value": [0, str(load)]}
                    for stack in self.stacks.values()
                    for server, load in stack.load.items()
                ],
            )
        data = {"resultType": kind, "result": result}
        return 200, {"status": "success", "data": data, "warnings": self.warnings}


def _resource(stack: str, name: str, kind: str, identifier: str, created: float) -> dict[str, Any]:
    return {
        "resource_name": name,
        "resource_type": kind,
        "resource_status": "CREATE_COMPLETE",
        "physical_resource_id": identifier,
        "creation_time": _iso(created),
        "links": [{"rel": "stack", "href": f"/stacks/{stack}/{stack}"}],
    }


def _iso(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _answer(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer = self.server.answer(self.command, self.path, body)  # type: ignore[attr-defined]
        data = b"" if answer is None else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _answer

    def log_message(self, *_: Any) -> None:
        pass
