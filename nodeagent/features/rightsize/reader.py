"""What the rightsize feature offers to the others."""

from nodeagent.features.rightsize.advice import Rules
from nodeagent.features.rightsize.inquiry import Inquiry
from nodeagent.features.rightsize.patches import by_workload, patch_command, why_no_patch

__all__ = ["Inquiry", "Rules", "by_workload", "patch_command", "why_no_patch"]
