from django.db import models

from idraft.django import IdraftField, IdraftTextField


class Order(models.Model):
    id = IdraftField(sequence="orders", primary_key=True)
    receipt = IdraftTextField(sequence="receipts", max_length=11, unique=True)
    item = models.TextField()
