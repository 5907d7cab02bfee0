"""The Kubernetes API server."""

from nodeagent.sources.deferred import defer_import

# We use lightkube's credentials alone. Its client and its models would take 3 MiB.
defer_import("lightkube")
defer_import("lightkube.models.core_v1")
defer_import("lightkube.resources.core_v1")
