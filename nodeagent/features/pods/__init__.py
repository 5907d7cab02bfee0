"""Each pod's use against its requests and limits, and its OOM kills."""

from nodeagent.agent.feature import FeatureDescription

FEATURE = FeatureDescription(
    __name__,
    operations="routes:OPERATIONS",
    commands={"top": "command:top"},
    attach="attach:attach",
    replay="routes:replay",
)
