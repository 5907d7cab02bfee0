"""How a feature describes itself."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class FeatureDescription:
    """A feature's settings, routes, commands and `attach`. Its package offers it as FEATURE.

    Code is named as "module:name" within the package, and imported when it is needed. So the agent never
    loads a view's libraries, and a view never loads Flask.
    """

    package: str
    # Dataclasses of declared settings, each by the name that it gets in Settings.
    settings: Mapping[str, type] = field(default_factory=dict)
    # The Operations of every route that the feature may add.
    operations: str | None = None
    # click commands, each by its name on the command line.
    commands: Mapping[str, str] = field(default_factory=dict)
    # A function of a Frame, which `nodeagent serve` calls.
    attach: str | None = None
    # A function of a Frame that every Agent calls first, even that of a command which reads the node itself.
    attach_always: str | None = None
    # A function of a Recording that returns the routes which a copied recording can answer, with no agent.
    replay: str | None = None

    def load(self, reference: str) -> Any:
        """Imports and returns what "module:name" stands for."""
        return pkgutil.resolve_name(f"{self.package}.{reference}")
