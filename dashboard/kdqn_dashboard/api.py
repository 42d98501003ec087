"""Calls the kdqn API with the token of whoever is logged in."""

import time
from typing import Any

import requests
from django.conf import settings
from django.http import HttpRequest
from horizon import exceptions
from openstack_dashboard.api import base

SERVICE_TYPE = "kdqn"
CONNECT_SECONDS, READ_SECONDS = 2, 100
RULES_SECONDS = 60
RULES_USED = ("kdqn:hosts", "kdqn:explanation", "kdqn:plans:approve", "kdqn:plans:reject")


class ApiError(Exception):
    """Its message is for the user."""


def is_in_catalog(request: HttpRequest) -> bool:
    return bool(request.user.is_authenticated and base.is_service_enabled(request, SERVICE_TYPE))


def _call(
    request: HttpRequest, method: str, path: str, seconds: float, key: str = "", **parts: Any
) -> dict[str, Any]:
    is_checked = not settings.OPENSTACK_SSL_NO_VERIFY
    try:
        response = requests.request(
            method,
            f"{base.url_for(request, SERVICE_TYPE).rstrip('/')}/v1{path}",
            headers={"X-Auth-Token": request.user.token.id, "Idempotency-Key": key},
            timeout=(CONNECT_SECONDS, seconds),
            verify=is_checked and (settings.OPENSTACK_SSL_CACERT or True),
            **parts,
        )
        if response.status_code == 401:
            raise ApiError("The kdqn API did not accept your token. Log in again.")
        answer = response.json()
    except (requests.RequestException, exceptions.ServiceCatalogException) as error:
        raise ApiError("The kdqn API does not answer, so nothing here is known.") from error
    if not response.ok:
        raise ApiError(answer.get("message", f"The kdqn API answered {response.status_code}."))
    return answer


def get(request: HttpRequest, path: str, **query: Any) -> dict[str, Any]:
    """Raises ApiError. Without a limit, it returns every page of a list."""
    answer = page = _call(request, "GET", path, READ_SECONDS, params=query)
    while page["next"] and "limit" not in query:
        page = _call(request, "GET", path, READ_SECONDS, params=query | {"marker": page["next"]})
        answer["result"] += page["result"]
    return answer


def order(request: HttpRequest, path: str, key: str, reason: str) -> None:
    """Raises ApiError."""
    _call(request, "POST", path, READ_SECONDS, key, json={"reason": reason})


def may(request: HttpRequest, rule: str) -> bool | None:
    """None if the API does not say. Every page of Horizon asks, so the session remembers."""
    project, asked, rules = request.session.get("kdqn_rules", (None, 0, None))
    if project != request.user.project_id or not 0 <= time.time() - asked < RULES_SECONDS:
        try:
            passed = _call(request, "GET", "/rules", CONNECT_SECONDS)["result"]
            rules = [each for each in RULES_USED if each in passed]
        except ApiError:
            rules = rules if project == request.user.project_id else None
        request.session["kdqn_rules"] = (request.user.project_id, time.time(), rules)
    return None if rules is None else rule in rules
