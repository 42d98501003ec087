"""The tab on a server's own page."""

from typing import Any

from django.http import HttpRequest
from horizon import tabs

from kdqn_dashboard import api, pages


class WhyThisHost(tabs.Tab):
    name = "Why This Host"
    slug = "kdqn"
    template_name = "kdqn/why.html"
    preload = False

    def allowed(self, request: HttpRequest) -> bool:
        return api.is_in_catalog(request)

    def get_context_data(self, request: HttpRequest) -> dict[str, Any]:
        reader, server = pages.Reader(request), self.tab_group.kwargs["instance"].id
        if not api.may(request, "kdqn:explanation"):
            return {"summary": reader.get(f"/servers/{server}/summary"), "said": reader}
        if found := reader.get("/explanation", server=server):
            for move in found["account"]["moves"]:
                move["time"] = pages.moment(move["time"])
        return (found or {}) | {"said": reader}
