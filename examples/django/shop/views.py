from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_POST

from .models import Order


@require_POST
def place_orders(request: HttpRequest) -> JsonResponse:
    """Places an order for each item of the form."""
    items = request.POST.getlist("item")
    orders = Order.objects.bulk_create(Order(item=item) for item in items)
    # IDs are sent as strings, since JavaScript rounds numbers above 2^53.
    placed = [{"id": str(order.id), "receipt": order.receipt} for order in orders]
    return JsonResponse({"orders": placed})
