"""Loads the pricing file, and loads it again when it changes."""

import logging
from pathlib import Path

from marshmallow import ValidationError

from nodeagent.config.keys import first_problem
from nodeagent.errors import InputError
from nodeagent.features.cost.pricing.doubts import table_warnings
from nodeagent.features.cost.pricing.mapper import DEFAULT_MAPPER, ROOT_FIELDS, Mapper
from nodeagent.features.cost.pricing.schema import PricingFileSchema
from nodeagent.features.cost.pricing.table import DEFAULT_STORAGE, DEFAULT_TABLE, CostTable, StoragePrices
from nodeagent.model.value import Value
from nodeagent.sources.reloading import FileReloader, Follow
from nodeagent.telemetry.health import Source
from nodeagent.userfile import read_document

log = logging.getLogger(__name__)


class Pricing(Value, frozen=True):
    table: CostTable = DEFAULT_TABLE
    mapper: Mapper = DEFAULT_MAPPER
    warnings: tuple[str, ...] = ()
    storage: StoragePrices | None = DEFAULT_STORAGE  # None if claims are not priced


def load_pricing(path: Path | None) -> Pricing:
    """Reads a pricing file. A section that it leaves out keeps its default. Raises InputError."""
    if path is None:
        return Pricing()
    document = read_document(path, as_written=True)
    try:
        sections = PricingFileSchema().load({} if document is None else document)
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error.messages)}") from None
    table = CostTable(tuple(sections["pricing"]["entries"])) if "pricing" in sections else DEFAULT_TABLE
    mappings = (sections.get("mapper") or sections.get("mapping") or {}).get("entries")
    mapper = DEFAULT_MAPPER if mappings is None else Mapper(*mappings)
    warnings = [
        f"{path}: {entry.destination} will find nothing at .{name}; paths start at {', '.join(ROOT_FIELDS)}"
        for entry in mapper.entries
        for name in sorted(entry.source.root_fields().difference(ROOT_FIELDS))
    ]
    warnings += [f"{path}: {warning}" for warning in table_warnings(table)]
    # An estimate for claims must not pass for a price beside the user's own.
    storage = sections.get("storage", DEFAULT_STORAGE if table.estimated else None)
    return Pricing(table, mapper, tuple(warnings), storage)


class PricingFile:
    """Holds the last good version of the file. Only the first load raises."""

    def __init__(self, path: Path | None, source: Source) -> None:
        self._path = path
        self._source = source
        self._reloader = FileReloader(self._load, self._report)
        self.current = self._reloader.value

    def refresh(self) -> None:
        if self._reloader.refresh():
            self.current = self._reloader.value
            log.info("pricing: reloaded %s", self._path)

    def _load(self, follow: Follow) -> Pricing:
        follow([self._path] if self._path else [])
        pricing = load_pricing(self._path)
        for warning in pricing.warnings:
            log.warning("pricing: %s", warning)
        if pricing.table.estimated:
            self._source.absent("costs are estimates at default rates", "give your own with --pricing")
        else:
            self._source.ok(str(self._path))
        return pricing

    def _report(self, error: InputError) -> None:
        if self._source.report().state == "failing":
            log.warning("pricing: %s", error)  # the health board logs only the first bad edit
        self._source.failing(str(error), "the last good version stays in use")
