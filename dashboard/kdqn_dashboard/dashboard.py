from typing import Any

import horizon

from kdqn_dashboard import api


class Kdqn(horizon.Dashboard):
    name = "Scheduling"
    slug = "kdqn"
    panels = ("cloud", "work", "history")
    default_panel = "cloud"

    def allowed(self, context: Any) -> bool:
        """While the API is down, nobody's rights are known, and the pages say that it is."""
        request = context["request"]
        return api.is_in_catalog(request) and api.may(request, "kdqn:hosts") is not False


horizon.register(Kdqn)
