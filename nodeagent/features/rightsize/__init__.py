"""Advice on requests, from the recordings of one node or all."""

from nodeagent.agent.feature import FeatureDescription

FEATURE = FeatureDescription(
    __name__,
    operations="routes:OPERATIONS",
    commands={"rightsize": "command:rightsize"},
    attach="routes:attach",
    replay="routes:replay",
)
