"""Finds the reasons for which a price may not be the one that the user meant."""

from collections.abc import Iterable, Iterator, Mapping

from nodeagent.features.cost.items import PricedNode, PricedPod
from nodeagent.features.cost.labels import LABEL_NAME, LABEL_VALUE
from nodeagent.features.cost.pricing.table import CostTable


def table_warnings(table: CostTable) -> Iterator[str]:
    """Yields a line for each entry that can never price a node."""
    # By label names and then by their values, so that a long price list is not compared pair by pair.
    first_indexes: dict[tuple[str, ...], dict[tuple[str | None, ...], int]] = {}
    for index, entry in enumerate(table.entries):
        place = f"Pricing.Entries[{index}]"
        for name, value in entry.labels.items():
            if not (LABEL_NAME.fullmatch(name) and LABEL_VALUE.fullmatch(value)):
                # In ASCII, so that a curly quote or an invisible character shows.
                yield (
                    f"{place} matches no node, because {name[:320]!a}: {value[:80]!a} is not a valid label; "
                    "use up to 63 letters, digits, '-', '_' and '.', with no wildcards"
                )
        found = (indexes.get(tuple(map(entry.labels.get, names))) for names, indexes in first_indexes.items())
        if wider := [earlier for earlier in found if earlier is not None]:
            yield f"{place} is never used, because Entries[{min(wider)}] matches all its nodes first"
        else:
            names = tuple(sorted(entry.labels))
            first_indexes.setdefault(names, {})[tuple(map(entry.labels.get, names))] = index


def node_warnings(table: CostTable, node: PricedNode, pods: Iterable[PricedPod]) -> Iterator[str]:
    """Yields a line for each doubt about the price of this node and of its pods."""
    yield from node.gpus.warnings
    labels = _lower_case(node.labels)
    for index, entry in enumerate(table.entries):
        if entry.matches(node.labels):
            break
        if _lower_case(entry.labels) <= labels:
            yield f"Pricing.Entries[{index}] does not apply, because its labels differ in letter case"
    if any((pod.manifest.get("spec") or {}).get("resourceClaims") for pod in pods):
        yield "devices that pods get through resourceClaims are not priced"


def _lower_case(labels: Mapping[str, str]) -> set[tuple[str, str]]:
    return {(name.lower(), value.lower()) for name, value in labels.items()}
