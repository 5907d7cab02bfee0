"""Reads Prometheus text."""

from prometheus_client.parser import text_string_to_metric_families


def samples_named(text, name):
    """Only their lines are parsed, because the parser is slow on a whole node's text."""
    lines = "".join(line for line in text.splitlines(True) if line.startswith((name + "{", name + " ")))
    return [sample for family in text_string_to_metric_families(lines) for sample in family.samples]
