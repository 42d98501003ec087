"""A client of Prometheus's query API. A value that is missing or not finite is left out.

A partial reply is an error: a sum that lacks some of its series would pass for a low load.
"""

import json
import math
import urllib.parse
from typing import Any, NamedTuple

import requests
from oslo_config import cfg

from kdqn_daemon.errors import KdqnError


class PrometheusError(KdqnError):
    pass


class Sample(NamedTuple):
    labels: dict[str, str]
    value: float


class Series(NamedTuple):
    labels: dict[str, str]
    points: list[tuple[float, float]]  # (seconds since the epoch, value), oldest first


def quoted(text: str) -> str:
    """Return text as a PromQL string, quotes included, so that it cannot change a query."""
    return json.dumps(text, ensure_ascii=False)


class Prometheus:
    def __init__(self, url: str, *, timeout: float = 20, cafile: str | None = None) -> None:
        parts = urllib.parse.urlsplit(url)
        # Credentials are kept out of the URL, which appears in messages.
        self.url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
        self._auth = requests.utils.get_auth_from_url(url) if parts.username else None
        self._timeout = timeout
        self._verify = cafile or True

    @classmethod
    def from_config(cls, conf: cfg.ConfigOpts, url: str | None = None) -> "Prometheus":
        options = conf.prometheus
        if not (url := url or options.url):
            raise PrometheusError("No Prometheus is configured; set [prometheus] url")
        return cls(url, timeout=options.timeout, cafile=options.cafile)

    def instant(self, query: str, at: float | None = None) -> list[Sample]:
        kind, result = self._ask("query", query, time=at)
        if kind == "scalar":
            result = [{"metric": {}, "value": result}]
        elif kind != "vector":
            raise PrometheusError(f"The query {query!r} gives a {kind}, not a value a series")
        samples = [
            Sample(row["metric"], float(row["value"][1])) for row in result if "value" in row
        ]
        return [sample for sample in samples if math.isfinite(sample.value)]

    def range(self, query: str, start: float, end: float, step: float) -> list[Series]:
        """Every point is at start plus whole steps. Prometheus refuses more than 11,000 steps."""
        _, result = self._ask("query_range", query, start=start, end=end, step=step)
        return [
            Series(row["metric"], _on_grid(row.get("values", []), start, end, step))
            for row in result
        ]

    def _ask(self, endpoint: str, query: str, **times: float | None) -> tuple[str, Any]:
        try:
            response = requests.post(
                f"{self.url}/api/v1/{endpoint}",
                data={"query": query, **times},
                auth=self._auth,
                timeout=self._timeout,
                verify=self._verify,
            )
        except OSError as error:  # the parent of all that requests raises
            cause = type(error).__name__
            raise PrometheusError(f"No answer from Prometheus at {self.url}: {cause}") from error
        try:
            answer = response.json()
            if answer["status"] != "success":
                raise PrometheusError(f"Prometheus refused the query {query!r}: {answer['error']}")
            # Thanos and older releases of Prometheus list remarks on a query's style there too.
            warnings = [each for each in answer.get("warnings") or [] if "PromQL info" not in each]
            if warnings or answer.get("isPartial"):  # VictoriaMetrics's mark
                causes = "; ".join(warnings) or "some of its storage did not answer"
                raise PrometheusError(f"Prometheus gave a partial reply to {query!r}: {causes}")
            return answer["data"]["resultType"], answer["data"]["result"]
        except (ValueError, KeyError, TypeError) as error:
            raise PrometheusError(
                f"{self.url} did not answer as Prometheus does (HTTP {response.status_code})"
            ) from error


def _on_grid(
    values: list[tuple[float, str]], start: float, end: float, step: float
) -> list[tuple[float, float]]:
    """Thanos's query frontend moves a range back to whole multiples of its step."""
    last = math.floor((end - start) / step + 1e-6)
    # round() takes halves to the even side, and would put two samples on one step.
    by_step = {math.floor((float(at) - start) / step + 0.5): float(value) for at, value in values}
    return [
        (float(start + index * step), value)
        for index, value in by_step.items()
        if 0 <= index <= last and math.isfinite(value)
    ]
