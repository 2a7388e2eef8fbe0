import os

from django.core.wsgi import get_wsgi_application

from idraft.django import get_client

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
application = get_wsgi_application()

# A wrong address or token fails here, and not at the first order. Under --preload this fills the
# master's runway before it forks, which is safe: each worker fetches its own.
get_client().sequence("orders").next()
