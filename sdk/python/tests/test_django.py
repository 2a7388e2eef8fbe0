"""The Django fields, on SQLite. examples/django runs them on PostgreSQL."""

import django
import pytest
from django.conf import settings
from django.contrib import admin
from django.core import checks, serializers
from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError, IntegrityError, connection, models
from django.db.migrations.writer import MigrationWriter
from django.forms import inlineformset_factory, modelform_factory
from django.test import override_settings
from django.test.utils import isolate_apps

import idraft.django
from idraft.django import IdraftField, IdraftTextField, get_client

settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
)
django.setup()


class Model(models.Model):
    item = models.CharField(max_length=20)

    class Meta:
        abstract = True
        app_label = "shop"


class Order(Model):
    id = IdraftField(sequence="orders", primary_key=True)


class RushOrder(Order):
    class Meta:
        app_label = "shop"


class Line(Model):
    order = models.ForeignKey(Order, models.CASCADE)
    number = IdraftField(sequence="lines", unique=True)


class Ticket(Model):
    code = IdraftTextField(sequence="tickets", max_length=20, primary_key=True)


class Parcel(Model):
    id = IdraftField(sequence="parcels", primary_key=True)
    label = IdraftField(sequence="labels", unique=True, null=True)


class Keyed(Model):
    id = IdraftField(sequence="notes", primary_key=True)

    class Meta:
        abstract = True
        app_label = "shop"


class Locked(models.Model):
    """Stands for the mixins that add a condition to each UPDATE."""

    class Meta:
        abstract = True

    def _do_update(self, *args, **kwargs):
        raise PermissionError


class Note(Keyed, Locked):
    pass


@pytest.fixture
def shop(cluster, monkeypatch):
    """Empty tables, and a cluster whose `issued` counts every ID that is taken."""
    client = cluster.client(runway=0)
    monkeypatch.setattr(idraft.django, "get_client", lambda: client)
    tables = [Order, RushOrder, Line, Ticket, Parcel, Note]
    with connection.schema_editor() as editor:
        for model in tables:
            editor.create_model(model)
    yield cluster
    with connection.schema_editor() as editor:
        for model in reversed(tables):
            editor.delete_model(model)


def rows(model, column="pk"):
    return dict(model.objects.values_list(column, "item"))


def test_every_way_to_insert_takes_one_id_for_each_row(shop):
    Order(item="saved").save()
    Order.objects.create(item="made")
    Order.objects.get_or_create(item="got")
    RushOrder.objects.create(item="rush")
    made = Order.objects.bulk_create([Order(item="a"), Order(id=99, item="own"), Order(item="b")])
    assert [order.pk for order in made] == [5, 99, 6]
    assert rows(Order) == {1: "saved", 2: "made", 3: "got", 4: "rush", 5: "a", 99: "own", 6: "b"}
    assert shop.issued == 6


def test_another_column_and_text(shop):
    order = Order.objects.create()
    Line.objects.create(order=order, item="a")
    Line.objects.bulk_create([Line(order=order, item="b"), Line(order=order, number=0, item="c")])
    assert rows(Line, "number") == {2: "a", 3: "b", 0: "c"}
    Ticket(item="a").save()
    Ticket.objects.bulk_create([Ticket(item="b")])
    assert rows(Ticket) == {"4": "a", "5": "b"}


def test_nothing_else_takes_an_id(shop):
    Line.objects.create(order=Order.objects.create(item="tea"), item="tea")
    for model in Order, Line:
        model.objects.get().save()
        model.objects.only("item").get().refresh_from_db()
    assert Order.check() == []
    Order(item="tea").full_clean()
    assert (Order().pk, Line().number, Ticket().pk) == (None, None, None)
    assert shop.issued == 2


@pytest.mark.parametrize("model", [Order, RushOrder, Ticket])
def test_a_sequence_behind_the_table_overwrites_no_row(shop, model):
    table = Ticket if model is Ticket else Order
    table.objects.bulk_create([table(pk=1, item="old"), table(pk=2, item="old")])
    with pytest.raises(IntegrityError):
        model(item="new").save()

    duplicate = table.objects.get(pk=1)
    duplicate.pk, duplicate.item = None, "new"
    with pytest.raises(IntegrityError):
        duplicate.save()
    assert list(rows(table).values()) == ["old", "old"]


def load(model, **values):
    """Saves an object as loaddata does."""
    serializers.base.DeserializedObject(model(**values)).save()


@pytest.mark.parametrize(
    "save", [lambda: load(Order, item="new"), lambda: Order(item="new").save(force_update=True)]
)
def test_no_other_save_of_a_new_object_overwrites_a_row(shop, save):
    Order.objects.create(id=1, item="old")
    with pytest.raises(DatabaseError):
        save()
    assert rows(Order) == {1: "old"}


def test_a_fixture_gets_the_ids_that_it_lacks(shop):
    load(Order, item="new")
    load(Line, id=7, order_id=1, item="keyed")
    load(Parcel, item="new")
    assert (rows(Order), rows(Line, "number")) == ({1: "new"}, {2: "keyed"})
    assert list(Parcel.objects.values_list("label", "id")) == [(3, 4)]


def test_a_dump_is_loaded_as_it_is(shop):
    load(Parcel, id=7, label=None, item="first")
    load(Parcel, id=7, label=None, item="second")
    assert (rows(Parcel, "label"), shop.issued) == ({None: "second"}, 0)


def test_a_new_object_with_the_key_of_a_row_updates_it_only_if_told_to(shop):
    order = Order.objects.create(item="old")
    for twin in Order(pk=order.pk), RushOrder(order_ptr=order):
        with pytest.raises(IntegrityError):
            twin.save()

    for twin in Order(pk=order.pk, item="new"), RushOrder(order_ptr=order, item="rush"):
        twin._state.adding = False
        twin.save()
        assert rows(type(twin)) == {1: twin.item}

    if django.VERSION >= (5, 2):
        Order(pk=order.pk, item="forced").save(force_update=True)
        assert rows(Order) == {1: "forced"}


def test_a_mixin_still_sees_each_update(shop):
    note = Note.objects.create()
    with pytest.raises(PermissionError):
        note.save()


def test_an_object_whose_insert_failed_can_be_given_the_key_of_a_row(shop):
    Order.objects.bulk_create([Order(pk=1), Order(pk=9)])
    order = Order(item="new")
    with pytest.raises(IntegrityError):
        order.save()
    order.pk = 9
    order.save_base(raw=True)
    assert rows(Order) == {1: "", 9: "new"}


def test_a_raw_save_adds_a_child_and_leaves_its_parent_alone(shop):
    RushOrder(order_ptr=Order.objects.create(item="old")).save_base(raw=True)
    assert rows(RushOrder) == {1: "old"}


def test_a_copy_gets_new_ids_in_the_fields_that_were_cleared(shop):
    parcel = Parcel.objects.create()
    parcel.pk = parcel.label = None
    parcel.save()
    parcel.save()
    assert list(Parcel.objects.values_list("id", "label")) == [(1, 2), (3, 4)]


@pytest.mark.parametrize(
    ("unique", "meta", "warnings"),
    [
        (False, {}, ["idraft.W002"]),
        (False, {"unique_together": [("number", "id")]}, ["idraft.W002"]),
        (True, {}, []),
        (False, {"unique_together": [("number",)]}, []),
        (False, {"constraints": [models.UniqueConstraint(fields=["number"], name="one")]}, []),
    ],
)
def test_the_checks_name_a_field_that_is_not_unique(shop, unique, meta, warnings):
    with isolate_apps():

        class Receipt(models.Model):
            number = IdraftField(sequence="receipts", unique=unique)
            Meta = type("Meta", (), {"app_label": "shop", **meta})

        assert [message.id for message in Receipt.check()] == warnings


def test_forms_and_the_admin(shop):
    form = modelform_factory(Order, fields="__all__")({"item": "tea", "id": "77"})
    assert list(form.fields) == ["item"]
    assert form.is_valid()
    data = {"line_set-TOTAL_FORMS": "1", "line_set-INITIAL_FORMS": "0", "line_set-0-item": "cup"}
    lines = inlineformset_factory(Order, Line, fields="__all__")(data, instance=form.instance)
    assert lines.is_valid()
    assert shop.issued == 0

    form.save()
    lines.save()
    assert list(Line.objects.values_list("order", "number")) == [(1, 2)]

    class OrderAdmin(admin.ModelAdmin):
        list_display = readonly_fields = ("id",)

    assert OrderAdmin(Order, admin.AdminSite()).check() == []


@pytest.mark.parametrize(
    ("options", "written"),
    [
        ({"primary_key": True}, "primary_key=True, "),
        ({"editable": True, "blank": False}, "blank=False, editable=True, "),
        ({"default": 0}, "default=0, "),
    ],
)
def test_a_migration_holds_the_options_that_were_given(options, written):
    field = IdraftField(sequence="orders", **options).clone()
    assert MigrationWriter.serialize(field) == (
        f"idraft.django.IdraftField({written}sequence='orders')",
        {"import idraft.django"},
    )


def test_the_settings_make_the_client(endpoints):
    with override_settings(IDRAFT={"ENDPOINTS": endpoints, "TIMEOUT": 60}), get_client() as client:
        assert get_client() is client
        assert client.sequence("orders").next() > 0


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (None, "must list the nodes"),
        ({"ENDPOINTS": ["127.0.0.1:7400"]}, "HTTP address"),
        ({"ENDPOINTS": ["http://127.0.0.1:1"], "token": "x"}, "no key 'token'"),
    ],
)
def test_bad_settings_are_named_by_the_checks_and_on_use(config, message):
    with override_settings(IDRAFT=config):
        [warning] = Order.check()
        assert (warning.level, message in warning.msg) == (checks.WARNING, True)
        with pytest.raises(ImproperlyConfigured, match=message):
            Order().save()
