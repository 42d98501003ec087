import horizon

from kdqn_dashboard import dashboard


class Work(horizon.Panel):
    name = "Work"
    slug = "work"


dashboard.Kdqn.register(Work)
