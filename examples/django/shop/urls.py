from django.urls import path

from .views import place_orders

urlpatterns = [path("orders", place_orders)]
