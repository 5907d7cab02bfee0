"""The base of a route's query that can name a pod."""

from collections.abc import Mapping
from typing import Any

from marshmallow import EXCLUDE, Schema, ValidationError, pre_load


class PodQuerySchema(Schema):
    """Reads `pod=NAMESPACE/NAME` as `namespace` and `pod`, which a subclass declares."""

    class Meta:
        unknown = EXCLUDE

    @pre_load
    def _split_pod(self, data: Mapping[str, Any], **options: Any) -> Mapping[str, Any]:
        namespace, slash, name = str(data.get("pod", "")).partition("/")
        if slash and data.get("namespace", namespace) != namespace:
            raise ValidationError("it is not in the namespace that `namespace` gives", "pod")
        return {**data, "namespace": namespace, "pod": name} if slash else data
