from django.db import migrations, models

import idraft.django


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Order",
            fields=[
                (
                    "id",
                    idraft.django.IdraftField(primary_key=True, sequence="orders", serialize=False),
                ),
                (
                    "receipt",
                    idraft.django.IdraftTextField(max_length=11, sequence="receipts", unique=True),
                ),
                ("item", models.TextField()),
            ],
        ),
    ]
