import horizon

from kdqn_dashboard import dashboard


class History(horizon.Panel):
    name = "History"
    slug = "history"


dashboard.Kdqn.register(History)
