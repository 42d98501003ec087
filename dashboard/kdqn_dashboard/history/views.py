from typing import Any

from kdqn_dashboard import pages

PAGE = 100


class History(pages.Page):
    template_name = "kdqn/history.html"
    page_title = "History"

    def read(self, reader: pages.Reader) -> dict[str, Any]:
        marker, people = self.request.GET.get("marker", 0), "people" in self.request.GET
        entries = reader.get("/audit", limit=PAGE, marker=marker, people=people)
        return {
            "entries": entries
            and [each | {"time": pages.moment(each["time"])} for each in entries],
            "people": people,
            "marker": marker,
        }
