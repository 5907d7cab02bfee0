"""The one list of features."""

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from nodeagent.agent.feature import FeatureDescription

if TYPE_CHECKING:
    from nodeagent.agent.frame import Frame

# Each is a folder of nodeagent/features. They attach in this order, and stop in the reverse one.
NAMES = (
    "kubelet",
    "user_metrics",
    "disk",
    "pods",
    "history",
    "events",
    "startup",
    "cost",
    "why",
    "rightsize",
    "web",
)

DESCRIPTIONS: tuple[FeatureDescription, ...] = tuple(
    importlib.import_module(f"nodeagent.features.{name}").FEATURE for name in NAMES
)


def serving_features() -> tuple[Callable[["Frame"], None], ...]:
    """Returns every feature's `attach`, which is what `nodeagent serve` gives its Agent."""
    return tuple(feature.load(feature.attach) for feature in DESCRIPTIONS if feature.attach)


def __getattr__(name: str) -> Any:
    """Gives FEATURES, the released name of `serving_features()`, without loading them for every command."""
    if name == "FEATURES":
        return serving_features()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
