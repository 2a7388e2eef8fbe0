"""Model fields that take their values from idraft when a row is inserted.

IDRAFT = {"ENDPOINTS": ["http://127.0.0.1:7402"]}  # in the settings

class Order(models.Model):
    id = IdraftField(sequence="orders", primary_key=True)
"""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.db import models
from django.db.models.signals import pre_save
from django.dispatch import receiver

from ._client import Client
from ._errors import InvalidError

__all__ = ["IdraftField", "IdraftTextField", "get_client"]

_SETTINGS = ("ENDPOINTS", "TOKEN", "SSL_CONTEXT", "TIMEOUT", "RUNWAY")

if TYPE_CHECKING:  # only Django's stubs are generic
    _Field = models.Field[Any, Any]
    _BigIntegerField = models.BigIntegerField[int | None, int]
    _CharField = models.CharField[str | None, str]
else:
    _Field, _BigIntegerField, _CharField = models.Field, models.BigIntegerField, models.CharField


@functools.cache
def get_client() -> Client:
    """Returns the client that settings.IDRAFT describes: Client's arguments, in capitals."""
    config = getattr(settings, "IDRAFT", None)
    if not isinstance(config, dict) or "ENDPOINTS" not in config:
        raise ImproperlyConfigured(
            'settings.IDRAFT must list the nodes, as in {"ENDPOINTS": ["http://127.0.0.1:7402"]}'
        )
    if unknown := [key for key in config if key not in _SETTINGS]:
        raise ImproperlyConfigured(
            f"settings.IDRAFT has no key {unknown[0]!r}: choose from {', '.join(_SETTINGS)}"
        )
    try:
        return Client(**{key.lower(): value for key, value in config.items()})
    except InvalidError as error:
        raise ImproperlyConfigured(f"settings.IDRAFT: {error}") from None


@receiver(setting_changed)
def _forget_client(setting: str, **kwargs: object) -> None:
    if setting == "IDRAFT":
        get_client.cache_clear()


def _not_yet_assigned() -> None:
    """The default of a primary key.

    With a key that has no default, save() tries UPDATE before INSERT, and so would overwrite a
    row if the sequence were behind the table.
    """


def _drawn_keys(instance: models.Model) -> list[int | str]:
    """Returns the keys that idraft has given an object. One with several parents has several."""
    keys: list[int | str] = vars(instance._state).setdefault("idraft_keys", [])
    return keys


def _never_update_new_objects(model: type[models.Model]) -> None:
    """Skips the UPDATE that a raw or forced save tries even if the key has a default.

    Django has no public way for a field to force an INSERT.
    """
    own_update = vars(model).get("_do_update")

    def update_unless_new(
        instance: Any, queryset: object, using: str, key: object, *args: Any, **kwargs: Any
    ) -> Any:
        if instance._state.adding and key in _drawn_keys(instance):
            return False
        if own_update:
            return own_update(instance, queryset, using, key, *args, **kwargs)
        inherited: Any = super(model, instance)
        return inherited._do_update(queryset, using, key, *args, **kwargs)

    model._do_update = update_unless_new  # type: ignore[method-assign, assignment]


@receiver(pre_save)
def _fill_fixture(instance: models.Model, raw: bool, **kwargs: object) -> None:
    """Does the work of the fields' pre_save, which a raw save, as by loaddata, leaves out."""
    if not raw:
        return
    for field in (instance._meta.concrete_model or instance)._meta.local_fields:
        if not isinstance(field, _SequenceField) or field.primary_key:
            continue
        # An object with a key may come from a dump, whose NULLs must stay.
        if getattr(instance, field.attname) is None and (instance.pk is None or not field.null):
            field.pre_save(instance, add=True)


class _SequenceField(_Field):
    empty_strings_allowed = False
    non_db_attrs = (*_Field.non_db_attrs, "sequence")

    def __init__(self, *args: Any, sequence: str, **kwargs: Any) -> None:
        self.sequence = sequence
        if kwargs.get("primary_key"):
            kwargs.setdefault("default", _not_yet_assigned)
        super().__init__(*args, **{"editable": False, "blank": True, **kwargs})

    def _next(self) -> int | str:
        raise NotImplementedError

    def contribute_to_class(
        self, cls: type[models.Model], name: str, private_only: bool = False
    ) -> None:
        super().contribute_to_class(cls, name, private_only)
        if self.primary_key:
            _never_update_new_objects(cls)

    def get_pk_value_on_save(self, instance: models.Model) -> int | str:
        # An object that was loaded, and whose key was then cleared to copy it, is new as well.
        instance._state.adding = True
        key = self._next()
        _drawn_keys(instance).append(key)
        return key

    def pre_save(self, model_instance: models.Model, add: bool) -> Any:
        if add and getattr(model_instance, self.attname) in self.empty_values:
            setattr(model_instance, self.attname, self._next())
        return super().pre_save(model_instance, add)

    def deconstruct(self) -> tuple[str, str, Sequence[Any], dict[str, Any]]:
        name, path, args, kwargs = super().deconstruct()
        kwargs.update(sequence=self.sequence, editable=self.editable, blank=self.blank)
        for option, implied in ("editable", False), ("blank", True), ("default", _not_yet_assigned):
            if kwargs.get(option) is implied:
                del kwargs[option]
        return name, path, args, kwargs

    def check(self, **kwargs: Any) -> list[checks.CheckMessage]:
        messages = super().check(**kwargs)
        try:
            get_client().sequence(self.sequence)  # this calls no node
        except (ImproperlyConfigured, InvalidError) as error:
            messages.append(checks.Warning(str(error), obj=self, id="idraft.W001"))
        if not self._is_unique():
            messages.append(
                checks.Warning(
                    "The field is not unique, so a copy of an object would repeat its ID.",
                    hint="Add unique=True, and set the field to None in a copy.",
                    obj=self,
                    id="idraft.W002",
                )
            )
        return messages

    def _is_unique(self) -> bool:
        meta = self.model._meta
        groups = [*meta.unique_together, *(each.fields for each in meta.total_unique_constraints)]
        return self.unique or any(list(group) == [self.name] for group in groups)


class IdraftField(_SequenceField, _BigIntegerField):
    """A bigint column that gets the sequence's next ID on insertion, unless it has a value."""

    def _next(self) -> int:
        return get_client().sequence(self.sequence).next()


class IdraftTextField(_SequenceField, _CharField):
    """As IdraftField, but a varchar column for the ID's text."""

    def _next(self) -> str:
        return get_client().sequence(self.sequence).next_text()
