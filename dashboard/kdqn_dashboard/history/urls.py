from django.urls import path

from kdqn_dashboard.history import views

urlpatterns = [path("", views.History.as_view(), name="index")]
