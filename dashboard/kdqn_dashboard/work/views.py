import collections
import uuid
from typing import Any

from django import shortcuts
from django.http import HttpRequest, HttpResponse
from django.views import generic
from horizon import messages

from kdqn_dashboard import api, pages

PLANS_SHOWN = 10
FIGURES = {
    "hosts_in_use": "Hosts in use",
    "idle_watts_in_use": "Idle watts of those",
    "price_per_hour_in_use": "Their price per hour",
    "overloaded_hosts": "Overloaded hosts",
    "imbalance": "Imbalance",
}


def _plan(plan: dict[str, Any]) -> dict[str, Any]:
    figures = [
        (FIGURES.get(name, name[:1].upper() + name[1:]), before, plan["after"][name])
        for name, before in plan["before"].items()
    ]
    times = {name: pages.moment(plan[name]) for name in ("proposed", "expires")}
    return plan | times | {"figures": figures}


def _round(found: dict[str, Any]) -> dict[str, Any]:
    hosts = [each | {"since": pages.moment(each["since"])} for each in found["hosts"].values()]
    counts = collections.Counter(each["stage"] for each in hosts)
    return found | {
        "started": pages.moment(found["started"]),
        "total": len(hosts),
        "done": counts["done"],
        "pending": counts["pending"],
        "hosts": [each for each in hosts if each["stage"] not in ("pending", "done")],
    }


class Work(pages.Page):
    template_name = "kdqn/work.html"
    page_title = "Work"

    def read(self, reader: pages.Reader) -> dict[str, Any]:
        found = reader.get("/maintenance")
        reader.notes.clear()  # the page says the same
        is_round_known = not reader.errors
        plans = reader.get("/plans", limit=PLANS_SHOWN)
        return {
            "rebalancer": reader.get("/rebalancing"),
            "plans": plans and list(map(_plan, plans)),
            "may_approve": api.may(self.request, "kdqn:plans:approve"),
            "may_reject": api.may(self.request, "kdqn:plans:reject"),
            "key": uuid.uuid4().hex,  # so that a second click gives no second order
            "round": found and _round(found),
            "is_round_known": is_round_known,
        }


class Decide(generic.View):
    verb = ""

    def post(self, request: HttpRequest, plan: int) -> HttpResponse:
        key, reason = request.POST.get("key", ""), request.POST.get("reason", "")
        try:
            api.order(request, f"/plans/{plan}/{self.verb}", key.strip() + self.verb, reason)
        except api.ApiError as error:
            messages.error(request, str(error))
        else:
            messages.success(request, f"Plan {plan} is {self.verb.removesuffix('e')}ed.")
        return shortcuts.redirect("horizon:kdqn:work:index")
