"""The shape of a pricing file: kostanza's, with prices in dollars as a second way to give a rate."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from marshmallow import EXCLUDE, ValidationError, fields, post_load, validate

from nodeagent.config.file_schema import FileSchema
from nodeagent.config.keys import folded
from nodeagent.features.cost.pricing import mapper
from nodeagent.features.cost.pricing.jsonpath import Template
from nodeagent.features.cost.pricing.table import (
    BYTES_PER_GIB,
    MICROCENTS_PER_DOLLAR,
    MILLICORES_PER_CORE,
    CostTableEntry,
    Rate,
    StoragePrices,
)

_NUMBER = re.compile(r"[+-]?(\d{1,40}\.?\d{0,40}|\.\d{1,40})([eE][+-]?\d{1,2})?", re.ASCII)
_MONEY = re.compile(r"[$€£] ?[0-9.,]+|[0-9.,]+ ?([$€£]|USD|EUR)|[0-9]+,[0-9]+")
# Each resource's unit in dollar prices, and how many of kostanza's units that is.
_UNITS = {"cpu": ("core", MILLICORES_PER_CORE), "memory": ("GiB", BYTES_PER_GIB), "gpu": ("GPU", 1)}
_HIGHEST_DOLLARS = 100_000  # an hour; beyond it a unit is wrong, and sums could overflow the ledger
_HIGHEST_STORAGE_DOLLARS = 1000  # for a GiB-month, likewise
_STORAGE_CLASS = r"([a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?)?\Z"
_REQUIRED: dict[str, Any] = {"required": "is missing"}
_LIST_ERRORS = _REQUIRED | {"invalid": "expected a list"}


class _Price(fields.Field[Fraction]):
    def __init__(self, key: str, description: str, **options: Any) -> None:
        metadata = {"type": ["number", "string"], "description": description}
        super().__init__(data_key=key, metadata=metadata, **options)

    def _deserialize(self, value: Any, attr: str | None, data: Any, **options: Any) -> Fraction:
        # Through its text, so that 0.1 is a tenth and not the nearest float.
        text = _scalar_text(value)
        if not _NUMBER.fullmatch(text):
            raise ValidationError(f"{text[:80]!r} is not a plain number such as 0.0316")
        if Fraction(text) < 0:
            raise ValidationError(f"{text} is negative")
        return Fraction(text)


class _Text(fields.String):
    """Text that may have been written without quotes."""

    def _deserialize(self, value: Any, attr: str | None, data: Any, **options: Any) -> str:
        if isinstance(value, int):
            return _scalar_text(value).lower()
        if not isinstance(value, str):
            raise ValidationError("expected text; put it in quotes")
        return str(value)  # msgspec encodes no subclass of str


class _Source(fields.Field[Template]):
    def _deserialize(self, value: Any, attr: str | None, data: Any, **options: Any) -> Template:
        from nodeagent.features.cost.pricing.jsonpath_parser import parse_template

        if not isinstance(value, str):
            raise ValidationError("expected text; in YAML, put a path in quotes: '{.Pod.Name}'")
        try:
            return parse_template(value.strip())
        except ValueError as error:
            raise ValidationError(f"{value[:80]!r}: {error}") from None


class _PricingSchema(FileSchema):
    """Ignores an unknown key, as kostanza does, unless it looks like a slip or would change the bill."""

    slip_similarity = 0.75  # any lower, and Description would pass for a slip of Destination

    class Meta:
        unknown = EXCLUDE  # so that the published JSON Schema allows other keys too

    def may_ignore(self, value: Any) -> bool:
        return not self._looks_meant(value)

    def check_blank(self, key: str, has_ignored_keys: bool) -> None:
        """Takes a blank for an absent key, except where that would silently change a price."""
        if key == "Labels" and has_ignored_keys:
            # The ignored key may be a label that lacks its indent, and the entry would match every node.
            raise ValidationError("is blank; indent its labels, or write {} for every node", key)
        if any(isinstance(field, _Price) and field.data_key == key for field in self.fields.values()):
            raise ValidationError("has no value; write 0 if it is free", key)

    def _looks_meant(self, value: Any) -> bool:
        """Returns whether an unknown key holds something that affects the bill: here, a whole section."""
        return isinstance(value, Mapping) and "entries" in map(folded, value)


class PricingEntrySchema(_PricingSchema):
    labels = fields.Dict(
        _Text(),
        _Text(error_messages={"null": 'has no value; for an empty one write ""'}),
        data_key="Labels",
        error_messages={"invalid": "expected label names and their values, with a plain space after a colon"},
        metadata={"description": "A node must have all of these. With none, every node matches."},
    )
    cpu_dollars = _Price("DollarsPerCoreHour", "Dollars for one core for an hour.")
    memory_dollars = _Price("DollarsPerGiBHour", "Dollars for one GiB for an hour.")
    gpu_dollars = _Price("DollarsPerGPUHour", "Dollars for one GPU for an hour.")
    cpu = _Price("HourlyMilliCPUCostMicroCents", "Microcents for one millicore for an hour.")
    memory = _Price("HourlyMemoryByteCostMicroCents", "Microcents for one byte for an hour.")
    gpu = _Price("HourlyGPUCostMicroCents", "Microcents for one GPU for an hour.")

    @post_load
    def _to_entry(self, data: dict[str, Any], **options: Any) -> CostTableEntry:
        # No label has space around it, and pasted text often does.
        labels = {name.strip(): value.strip() for name, value in data.get("labels", {}).items()}
        return CostTableEntry(labels, *(self._rate(name, data) for name in _UNITS))

    def _looks_meant(self, value: Any) -> bool:
        """Returns whether an unknown key holds labels or a price."""
        if isinstance(value, Mapping | list):
            return True
        return any(form.fullmatch(_scalar_text(value)) for form in (_NUMBER, _MONEY))

    def _rate(self, resource: str, data: dict[str, Any]) -> Rate:
        unit, per_units = _UNITS[resource]
        keys = [str(self.fields[name].data_key) for name in (resource, f"{resource}_dollars") if name in data]
        if len(keys) > 1:
            raise ValidationError(f"give {keys[0]} or {keys[1]}, not both")
        in_microcents = data.get(resource, Fraction(0))
        dollars = data.get(f"{resource}_dollars", in_microcents * per_units / MICROCENTS_PER_DOLLAR)
        if dollars > _HIGHEST_DOLLARS:
            problem = f"is over ${_HIGHEST_DOLLARS:,} for a {unit}-hour; check its unit"
            raise ValidationError(problem, keys[0])
        return Rate.hourly_dollars(dollars, per_units)


class MappingSchema(_PricingSchema):
    destination = _Text(
        data_key="Destination",
        required=True,
        error_messages=_REQUIRED,
        validate=validate.Regexp(r"[ -~]*[!-~][ -~]*$", error="expected a name in ASCII, such as team"),
        metadata={"description": "The dimension's name."},
    )
    source = _Source(
        data_key="Source",
        load_default=lambda: Template(()),
        metadata={"type": "string", "description": "A JSONPath template such as {.Pod.Labels.team}."},
    )
    default = _Text(data_key="Default", metadata={"description": "The value when Source finds nothing."})

    @post_load
    def _to_mapping(self, data: dict[str, Any], **options: Any) -> mapper.Mapping:
        return mapper.Mapping(data["destination"].strip(), data["source"], data.get("default", ""))


def _check_destinations(entries: list[mapper.Mapping]) -> None:
    taken: dict[str, int] = {}
    for index, entry in enumerate(entries):
        label = mapper.label_name(entry.destination)
        if (first := taken.setdefault(label, index)) != index:
            raise ValidationError(f"entries {first} and {index} both make the dimension {label}")


class CostTableSchema(_PricingSchema):
    entries = fields.List(
        fields.Nested(PricingEntrySchema, error_messages={"null": "is empty"}),
        data_key="Entries",
        required=True,
        error_messages=_LIST_ERRORS,
        validate=validate.Length(min=1, error="is empty, so no node would have a price"),
    )


class MapperSchema(_PricingSchema):
    entries = fields.List(
        fields.Nested(MappingSchema, error_messages={"null": "is empty"}),
        data_key="Entries",
        error_messages=_LIST_ERRORS,
        validate=_check_destinations,
    )


class StorageEntrySchema(FileSchema):
    """Refuses an unknown key, since an entry whose class is misnamed would price every claim."""

    storage_class = _Text(
        data_key="StorageClass",
        metadata={"description": 'Without it, every other class. "" is a claim that has no class.'},
    )
    dollars = _Price(
        "DollarsPerGiBMonth", "Dollars for one GiB for 730 hours.", required=True, error_messages=_REQUIRED
    )

    @post_load
    def _to_entry(self, data: dict[str, Any], **options: Any) -> tuple[str | None, Fraction]:
        if data["dollars"] > _HIGHEST_STORAGE_DOLLARS:
            problem = f"is over ${_HIGHEST_STORAGE_DOLLARS:,}; check its unit"
            raise ValidationError(problem, "DollarsPerGiBMonth")
        name = data["storage_class"].strip().lower() if "storage_class" in data else None
        if name and not re.match(_STORAGE_CLASS, name):
            raise ValidationError(f"{name[:80]!a} is not the name of a StorageClass", "StorageClass")
        return name, data["dollars"] * MICROCENTS_PER_DOLLAR


class StoragePricesSchema(_PricingSchema):
    entries = fields.List(
        fields.Nested(StorageEntrySchema, error_messages={"null": "is empty"}),
        data_key="Entries",
        required=True,
        error_messages=_LIST_ERRORS,
        validate=validate.Length(min=1, error="is empty, so no claim would have a price"),
    )

    @post_load
    def _to_prices(self, data: dict[str, Any], **options: Any) -> StoragePrices:
        taken: dict[str | None, int] = {}
        for index, (name, _) in enumerate(data["entries"]):
            if (first := taken.setdefault(name, index)) != index:
                raise ValidationError(f"entries {first} and {index} price the same claims", "Entries")
        return StoragePrices(dict(data["entries"]))


class PricingFileSchema(_PricingSchema):
    """Prices for nodes and claims, and the dimensions that costs are reported by."""

    pricing = fields.Nested(CostTableSchema, data_key="Pricing")
    storage = fields.Nested(StoragePricesSchema, data_key="Storage")
    mapper = fields.Nested(MapperSchema, data_key="Mapper")
    mapping = fields.Nested(MapperSchema, data_key="Mapping", metadata={"description": "The same as Mapper."})

    @post_load
    def _check_sections(self, data: dict[str, Any], **options: Any) -> dict[str, Any]:
        if not data:
            raise ValidationError("has neither Pricing nor Mapper nor Storage")
        if "mapper" in data and "mapping" in data:
            raise ValidationError("give Mapper or Mapping, not both")
        return data


def _scalar_text(value: object) -> str:
    if isinstance(value, Mapping | list):
        raise ValidationError("expected a single value")
    if isinstance(value, int) and abs(value) > 10**40:
        raise ValidationError("a number is too long")
    return str(value).strip()
