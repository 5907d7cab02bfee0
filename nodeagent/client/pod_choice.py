"""Which pods a view is about: those of a namespace, those with some labels, or one by its name."""

import re
from dataclasses import dataclass

from nodeagent.errors import InputError

_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


def object_name(text: str) -> str:
    """Returns the text if it can name a Kubernetes object, and so be a part of an API path."""
    if not _NAME.fullmatch(text):
        raise ValueError(f"{text!r} is not a Kubernetes name, which has only a-z, 0-9, - and .")
    return text


@dataclass
class PodChoice:
    namespace: str | None = None
    name: str | None = None
    selector: str | None = None
    # Agents report no labels, so whoever lists the selector's pods in the API puts them here.
    selected: frozenset[tuple[str, str]] = frozenset()
    is_of_the_past: bool = False  # a pod of that name may then have been on any node

    @classmethod
    def parse(cls, pod: str | None, namespace: str | None, selector: str | None = None) -> "PodChoice":
        """Reads POD, which is NAMESPACE/NAME, or a name that `namespace` completes. Raises InputError."""
        if pod is None:
            return cls(namespace or None, None, selector)
        if selector:
            raise InputError("give either POD or --selector")
        before, _, name = pod.rpartition("/")
        if namespace and before in ("", "pod", "pods"):  # as `kubectl get -o name` prints it
            before = namespace
        if not before:
            raise InputError(f"POD: write NAMESPACE/{name}, or give its namespace with -n")
        if namespace and before != namespace:
            raise InputError(f"POD: {pod} is not in the namespace {namespace} that -n gives")
        try:
            return cls(object_name(before), object_name(name))
        except ValueError as error:
            raise InputError(f"POD: {error}") from None

    @property
    def is_narrowed(self) -> bool:
        return bool(self.namespace or self.selector)

    def includes(self, namespace: str, name: str) -> bool:
        if self.selector:
            return (namespace, name) in self.selected
        return self.namespace in (None, namespace) and self.name in (None, name)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"
