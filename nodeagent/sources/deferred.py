"""Uses parts of a library whose own imports would load all of it."""

import importlib
import importlib.util
import sys
from typing import Any


def defer_import(name: str) -> None:
    """The module runs when a name that it defines is first asked for, so other importers miss nothing."""
    spec = None if name in sys.modules else importlib.util.find_spec(name)
    if spec is None or (loader := spec.loader) is None:
        return
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if (parent := name.rpartition(".")[0]) in sys.modules:
        setattr(sys.modules[parent], name.removeprefix(f"{parent}."), module)

    def find(attribute: str) -> Any:
        if spec.submodule_search_locations and importlib.util.find_spec(f"{name}.{attribute}"):
            return importlib.import_module(f"{name}.{attribute}")
        del vars(module)["__getattr__"]
        loader.exec_module(module)
        return getattr(module, attribute)

    vars(module)["__getattr__"] = find
