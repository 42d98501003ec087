from django.urls import path

from kdqn_dashboard.cloud import views

urlpatterns = [
    path("", views.Cloud.as_view(), name="index"),
    path("hosts/<path:host>", views.Host.as_view(), name="host"),
]
