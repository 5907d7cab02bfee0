"""The flight recorder: every sample of the node's last day, and a row a minute before that."""

from nodeagent.agent.feature import FeatureDescription
from nodeagent.features.history.settings import RecordSettings

FEATURE = FeatureDescription(
    __name__,
    settings={"record": RecordSettings},
    operations="routes:OPERATIONS",
    commands={"history": "command:history"},
    attach="attach:attach",
    replay="routes:replay",
)
