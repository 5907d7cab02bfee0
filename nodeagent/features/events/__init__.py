"""What went wrong on the node, when, and what did it."""

from nodeagent.agent.feature import FeatureDescription

FEATURE = FeatureDescription(
    __name__,
    operations="routes:OPERATIONS",
    commands={"events": "command:events"},
    attach="attach:attach",
    replay="routes:replay",
)
