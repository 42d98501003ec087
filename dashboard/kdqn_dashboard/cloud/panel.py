import horizon

from kdqn_dashboard import dashboard


class Cloud(horizon.Panel):
    name = "Cloud"
    slug = "cloud"


dashboard.Kdqn.register(Cloud)
