# A dashboard of its own, since Horizon hides Admin from readers.
DASHBOARD = "kdqn"
ADD_INSTALLED_APPS = ["kdqn_dashboard"]
ADD_SCSS_FILES = ["kdqn/kdqn.scss"]
EXTRA_TABS = {
    f"openstack_dashboard.dashboards.{group}": ("kdqn_dashboard.tabs.WhyThisHost",)
    for group in (
        "project.instances.tabs.InstanceDetailTabs",
        "admin.instances.tabs.AdminInstanceDetailTabs",
    )
}
