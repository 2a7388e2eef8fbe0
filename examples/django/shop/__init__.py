"""A shop whose orders get their keys and receipt codes from idraft. In examples/django:

pip install '../../sdk/python[django]' 'psycopg[binary]' gunicorn
idraft dev --apply idraft.yaml &
createdb shop && ./manage.py migrate
gunicorn --preload -w 4 shop.wsgi &
curl -d item=tea -d item=cake localhost:8000/orders
"""
