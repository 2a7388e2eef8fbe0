import os

IDRAFT = {
    "ENDPOINTS": os.environ.get("IDRAFT_URLS", "http://127.0.0.1:7402").split(","),
    "TOKEN": os.environ.get("IDRAFT_TOKEN"),
}

# The host, user and password come from PostgreSQL's own variables, such as PGHOST.
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": os.environ.get("PGDATABASE", "shop"),
    }
}

ALLOWED_HOSTS = ["localhost", "127.0.0.1"]
INSTALLED_APPS = ["shop"]
ROOT_URLCONF = "shop.urls"
