"""What the pages share."""

import datetime
from typing import Any

from django.http import HttpRequest
from horizon import views

from kdqn_dashboard import api


def moment(seconds: float) -> datetime.datetime:
    """A template shows it in the user's time zone."""
    return datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc)


class Reader:
    """Gathers what one page's calls have to say, so that a part that fails leaves the others."""

    def __init__(self, request: HttpRequest) -> None:
        self._request = request
        self.errors: list[str] = []
        self.faults: list[str] = []
        self.notes: list[str] = []
        self.next: int | None = None

    def get(self, path: str, **query: Any) -> Any:
        """Return the result, or None if the call failed."""
        try:
            answer = api.get(self._request, path, **query)
        except api.ApiError as error:
            self.errors = list(dict.fromkeys([*self.errors, str(error)]))
            return None
        self.faults += answer["faults"]
        self.notes += answer["notes"]
        self.next = answer["next"]
        return answer["result"]


class Page(views.HorizonTemplateView):
    def read(self, reader: Reader) -> dict[str, Any]:
        raise NotImplementedError

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        reader = Reader(self.request)
        return super().get_context_data(**kwargs) | self.read(reader) | {"said": reader}
