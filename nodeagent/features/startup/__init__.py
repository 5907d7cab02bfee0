"""How long each pod took to start, and where the time went."""

from nodeagent.agent.feature import FeatureDescription
from nodeagent.features.startup.settings import StartupSettings

FEATURE = FeatureDescription(
    __name__,
    settings={"startup": StartupSettings},
    operations="routes:OPERATIONS",
    commands={"startup": "command:startup"},
    attach="attach:attach",
    replay="routes:replay",
)
