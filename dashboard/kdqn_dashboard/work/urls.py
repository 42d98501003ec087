from django.urls import path

from kdqn_dashboard.work import views

urlpatterns = [
    path("", views.Work.as_view(), name="index"),
    path("plans/<int:plan>/approve", views.Decide.as_view(verb="approve"), name="approve"),
    path("plans/<int:plan>/reject", views.Decide.as_view(verb="reject"), name="reject"),
]
