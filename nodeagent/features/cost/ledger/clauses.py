"""A report's keys and filters as SQL, over a `kind` and a subject's columns. Users' text is always bound."""

from collections.abc import Sequence

from nodeagent.features.cost.grouping import UNKNOWN, Choice, Key
from nodeagent.features.cost.labels import Requirement


class Clauses:
    """`keys` and `condition` take `parameters`, and `:day`."""

    def __init__(self, keys: Sequence[Key], choice: Choice, node_name: str) -> None:
        self.parameters: dict[str, str] = {}
        self._node_name = node_name
        self.keys = [self._value(key) for key in keys]
        conditions = ["kind NOT IN ('idle', 'node')"] if choice.namespace or choice.selector else ["1"]
        if choice.namespace:
            conditions.append(f"namespace = {self._bound(choice.namespace)}")
        if choice.selector:
            # Pods whose labels are unknown pass with a first key of NULL, so that the report can own up.
            conditions.append(f"(labels IS NULL OR {' AND '.join(map(self._meets, choice.selector))})")
            self.keys[0] = f"CASE WHEN labels IS NOT NULL THEN {self.keys[0]} END"
        self.condition = " AND ".join(conditions)

    def _bound(self, text: str) -> str:
        name = f"text_{len(self.parameters)}"
        self.parameters[name] = text
        return f":{name}"

    def _value(self, key: Key) -> str:
        """Returns what `group_name` does, and the values of the keys that only reports have."""
        if key.source == "day":
            return ":day"
        if key.source == "dimension":
            value = f"SELECT nullif(value, '') FROM json_each(dimensions) WHERE key = {self._bound(key.name)}"
            return f"CASE kind WHEN 'idle' THEN '(idle)' ELSE coalesce(({value}), '(none)') END"
        if key.source != "built-in":
            column = "labels" if key.source == "label" else "namespace_labels"
            value = f"coalesce(nullif({self._label(column, key.name)}, ''), '(none)')"
            value = f"CASE WHEN {column} IS NULL THEN '{UNKNOWN}' ELSE {value} END"
        elif key.name == "node":
            return self._bound(self._node_name)
        else:
            value = "namespace" if key.name == "namespace" else f"namespace || '/' || {key.name}"
        return f"CASE kind WHEN 'idle' THEN '(idle)' WHEN 'node' THEN '(node)' ELSE {value} END"

    def _label(self, column: str, name: str) -> str:
        path = f'$."{name}"'  # a label's name has no quotes
        return f"CAST(json_extract({column}, {self._bound(path)}) AS TEXT)"

    def _meets(self, requirement: Requirement) -> str:
        value = self._label("labels", requirement.name)
        if requirement.values is None:
            test = f"{value} IS NOT NULL"
        else:
            # No value of a label has a comma, and one parameter holds any number of them.
            listed = self._bound(f",{','.join(requirement.values)},")
            test = f"coalesce(instr({listed}, ',' || {value} || ','), 0) > 0"
        return f"NOT ({test})" if requirement.is_negated else test
