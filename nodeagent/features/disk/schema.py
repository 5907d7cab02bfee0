"""The JSON of /api/v1/disk and /api/v1/disk/paths."""

from typing import get_args

from marshmallow import fields, validate

from nodeagent.features.disk.model import (
    BroadKind,
    DiskReport,
    FilesystemUse,
    NextLimit,
    OpenFile,
    OwnerUse,
    PathsReport,
    PathUse,
    UnexplainedUse,
)
from nodeagent.formats.wire import Time, WireSchema


class OpenFileSchema(WireSchema):
    model = OpenFile
    path = fields.String(required=True)
    used_bytes = fields.Integer(required=True)
    pid = fields.Integer(required=True)
    command = fields.String(required=True)


class NextLimitSchema(WireSchema):
    model = NextLimit
    kind = fields.String(
        required=True, metadata={"description": "sizeLimit, request, container or pod. More may be added."}
    )
    limit_bytes = fields.Integer(required=True)
    used_bytes = fields.Integer(required=True)
    reached_in_s = fields.Float(required=True, data_key="reachedInSeconds")


class OwnerUseSchema(WireSchema):
    model = OwnerUse
    namespace = fields.String(required=True)
    pod = fields.String(required=True)
    kind = fields.String(required=True, validate=validate.OneOf(get_args(BroadKind)))
    subkind = fields.String(
        metadata={"description": "A finer kind, such as exited_rootfs or shm. More may be added."}
    )
    name = fields.String(required=True)
    used_bytes = fields.Integer(required=True)
    used_inodes = fields.Integer(required=True)
    age_s = fields.Float(required=True, data_key="ageSeconds")
    path = fields.String()
    claim = fields.String()
    limit_bytes = fields.Integer()
    requested_bytes = fields.Integer()
    share_ratio = fields.Float()
    partial_ = fields.Boolean(attribute="partial", data_key="partial")
    in_memory = fields.Boolean()
    files = fields.List(fields.Nested(OpenFileSchema))
    growth_bytes_per_s = fields.Integer(data_key="growthBytesPerSecond")
    next_limit = fields.Nested(NextLimitSchema)
    culprit_path = fields.String(
        metadata={
            "description": "What grows fastest or is largest in it, while it grows fast or nears a limit."
        }
    )


class FilesystemUseSchema(WireSchema):
    model = FilesystemUse
    mount_point = fields.String(required=True)
    device = fields.String(required=True)
    type = fields.String(required=True)
    roles = fields.List(fields.String(), required=True)
    age_s = fields.Float(required=True, data_key="ageSeconds")
    capacity_bytes = fields.Integer(required=True)
    available_bytes = fields.Integer(required=True)
    used_bytes = fields.Integer(required=True)
    pods_bytes = fields.Integer(required=True)
    images_bytes = fields.Integer()
    unexplained_bytes = fields.Integer(required=True)
    inodes = fields.Integer()
    free_inodes = fields.Integer()
    growth_bytes_per_s = fields.Float(data_key="growthBytesPerSecond")
    full_in_s = fields.Float(data_key="fullInSeconds")
    partial_ = fields.Boolean(attribute="partial", data_key="partial")


class DiskReportSchema(WireSchema):
    model = DiskReport
    node = fields.String(required=True)
    time_s = Time(required=True, data_key="time")
    filesystems = fields.List(fields.Nested(FilesystemUseSchema), required=True)
    owners = fields.List(fields.Nested(OwnerUseSchema), required=True)
    lists_paths = fields.Boolean(metadata={"description": "Absent if the agent lacks /api/v1/disk/paths."})


class PathUseSchema(WireSchema):
    model = PathUse
    path = fields.String(required=True, metadata={"description": "As the container sees it, unless onHost."})
    type = fields.String(required=True, metadata={"description": "file or directory."})
    used_bytes = fields.Integer(
        load_default=None, metadata={"description": "Absent for a deleted file that is only mapped."}
    )
    growth_bytes_per_s = fields.Integer(data_key="growthBytesPerSecond")
    used_inodes = fields.Integer()
    kind = fields.String()
    name = fields.String()
    container = fields.String()
    mount_point = fields.String()
    on_host = fields.Boolean()
    deleted = fields.Boolean()
    partial_ = fields.Boolean(attribute="partial", data_key="partial")
    pid = fields.Integer()
    command = fields.String()


class UnexplainedUseSchema(WireSchema):
    model = UnexplainedUse
    mount_point = fields.String(required=True)
    device = fields.String(required=True)
    unexplained_bytes = fields.Integer(required=True)
    files_bytes = fields.Integer()
    journal_bytes = fields.Integer()
    deleted_bytes = fields.Integer()
    other_bytes = fields.Integer()
    reserved_bytes = fields.Integer(required=True)


class PathsReportSchema(WireSchema):
    model = PathsReport
    node = fields.String(required=True)
    time_s = Time(required=True, data_key="time")
    complete = fields.Boolean(
        required=True, metadata={"description": "If false, the status is 202 and the search goes on."}
    )
    age_s = fields.Float(required=True, data_key="ageSeconds")
    searched_inodes = fields.Integer(required=True)
    searched_bytes = fields.Integer(required=True)
    problems = fields.List(fields.String(), required=True)
    filesystems = fields.List(fields.Nested(UnexplainedUseSchema))
    paths = fields.List(fields.Nested(PathUseSchema), required=True)
