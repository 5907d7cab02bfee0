// Who owns a node's disks, and which of a pod's paths are large or grow.

import { podLink } from "./address.js";
import { h } from "./dom.js";
import { bytes, countOf, duration, growth, share } from "./format.js";
import { aside, empty, meter, notes } from "./parts.js";
import { table } from "./table.js";
import { treemap } from "./treemap.js";

const FORECAST_S = 30 * 86400; // a rate of the last minutes says nothing about a later time
const TILES = 40;
const FIRST_ROWS = 10;
const KINDS = {
  rootfs: "writable layer",
  logs: "logs",
  emptydir: "emptyDir",
  pvc: "claim",
  hostpath: "hostPath",
  deleted_open: "deleted but open",
};

const podOf = (owner) => `${owner.namespace}/${owner.pod}`;
const ownerKey = (owner) => `${podOf(owner)} ${owner.subkind ?? owner.kind} ${owner.name}`;
const atLeast = (each) => (each.partial ? "≥ " : "") + bytes(each.usedBytes);
const growthColumn = {
  name: "growth",
  title: "Growth",
  value: (each) => each.growthBytesPerSecond,
  format: growth,
};

export function ownerName(owner) {
  const kind = owner.subkind?.replaceAll("_", " ") ?? KINDS[owner.kind] ?? owner.kind;
  return `${kind} ${owner.name}${owner.inMemory ? " (in memory)" : ""}${owner.shareRatio < 1 ? " (shared)" : ""}`;
}

export function nodeStorage(node, report) {
  const owners = report.owners.filter((owner) => owner.usedBytes > 0);
  const isMeasured = report.filesystems.length > 0 && !report.filesystems.some((disk) => disk.partial);
  return [
    h("div", null, report.filesystems.map(filesystem)),
    !report.filesystems.length &&
      empty("No filesystem has been measured yet. That takes a few seconds after the agent starts."),
    owners.length
      ? [ownersPicture(node, owners), ownerTable(owners, node)]
      : isMeasured &&
        aside("No pod uses any disk space here. `nodeagent disk --unexplained` shows what else does."),
  ];
}

function filesystem(disk) {
  const parts = [
    ["first", "pods", disk.podsBytes],
    ["second", "images", disk.imagesBytes],
    ["warn", "unexplained", disk.unexplainedBytes],
    ["other", "reserved", Math.max(0, disk.capacityBytes - disk.usedBytes - disk.availableBytes) || null],
  ].filter(([, , size]) => size != null);
  const width = (size) => Math.max(0, share(size, disk.capacityBytes) * 100);
  const before = (index) => parts.slice(0, index).reduce((sum, [, , size]) => sum + width(size), 0);
  return h(
    "figure",
    { key: disk.mountPoint, class: "filesystem" },
    h(
      "figcaption",
      null,
      h("h3", null, disk.mountPoint),
      parts.map(([style, label, size]) =>
        h("span", { class: `legend ${style}` }, `${label} `, h("b", null, bytes(size))),
      ),
      h(
        "span",
        { class: "quiet when" },
        `${bytes(disk.availableBytes)} free of ${bytes(disk.capacityBytes)}`,
        (disk.fullInSeconds ?? Infinity) < FORECAST_S && `, full in ${duration(disk.fullInSeconds)}`,
        disk.partial && ", still being measured",
      ),
    ),
    h(
      "svg",
      { "aria-hidden": "true" },
      parts.map(([style, , size], index) =>
        h("rect", { class: style, x: `${before(index)}%`, width: `${width(size)}%`, height: "100%" }),
      ),
    ),
  );
}

function ownersPicture(node, owners) {
  // What several pods share is divided among them, so that the picture holds each byte once.
  const ownBytes = (owner) => owner.usedBytes * (owner.shareRatio ?? 1);
  const onDisk = owners
    .filter((owner) => !owner.inMemory && ownBytes(owner) > 0)
    .sort((a, b) => ownBytes(b) - ownBytes(a));
  const tiles = onDisk
    .slice(0, TILES)
    .map((owner) => ({
      key: ownerKey(owner),
      size: ownBytes(owner),
      style: `kind-${owner.kind}`,
      lines: [podOf(owner), ownerName(owner), atLeast(owner)],
      href: podLink(node, owner.namespace, owner.pod),
    }));
  const size = onDisk.slice(TILES).reduce((sum, owner) => sum + ownBytes(owner), 0);
  if (size)
    tiles.push({
      key: "rest",
      size,
      style: "other",
      lines: [countOf(onDisk.length - TILES, "other"), bytes(size)],
    });
  return (
    tiles.length > 0 &&
    treemap(
      "The pods' disk use by owner",
      tiles.sort((a, b) => b.size - a.size),
    )
  );
}

/** Lists owners. With a `node` they are of several pods, and link to them. */
export function ownerTable(owners, node) {
  const link = (owner) => h("a", { href: podLink(node, owner.namespace, owner.pod) }, podOf(owner));
  const limitOf = (owner) => owner.limitBytes ?? owner.requestedBytes;
  const columns = [
    node && { name: "pod", title: "Pod", value: podOf, show: link, isText: true },
    { name: "owner", title: "Owner", value: ownerName, isText: true },
    { name: "size", title: "Size", value: (owner) => owner.usedBytes, show: atLeast },
    {
      name: "ofLimit",
      title: "Of limit",
      value: (owner) => share(owner.usedBytes, limitOf(owner)),
      format: meter,
    },
    growthColumn,
    {
      name: "limitIn",
      title: "At its limit in",
      value: (owner) => owner.nextLimit?.reachedInSeconds,
      format: duration,
    },
    owners.some((owner) => owner.culpritPath) && {
      name: "path",
      title: "Path",
      value: (owner) => owner.culpritPath ?? "",
      isText: true,
      wraps: true,
    },
  ];
  return table("owners", columns, owners, { key: ownerKey, sort: "-size", firstRows: FIRST_ROWS });
}

export function pathTable(report) {
  const name = (each) =>
    `${each.path}${each.type === "directory" && !each.path.endsWith("/") ? "/" : ""}` +
    `${each.deleted ? " (deleted)" : ""}${each.onHost ? " (on the host)" : ""}`;
  const columns = [
    { name: "path", title: "Path", value: name, isText: true, wraps: true },
    {
      name: "owner",
      title: "In",
      value: (each) => `${KINDS[each.kind] ?? each.kind?.replaceAll("_", " ") ?? ""} ${each.name ?? ""}`,
      isText: true,
    },
    { name: "size", title: "Size", value: (each) => each.usedBytes, show: atLeast },
    growthColumn,
    {
      name: "process",
      title: "Open by",
      value: (each) => (each.pid ? `${each.command} (${each.pid})` : ""),
      isText: true,
    },
  ];
  const key = (each) => `${each.container} ${each.name} ${name(each)}`;
  const sort = report.paths.some((each) => each.growthBytesPerSecond > 0) ? "-growth" : "-size";
  return [
    !report.complete &&
      aside(
        `The search goes on. So far it has seen ${countOf(report.searchedInodes, "file")} with ${bytes(report.searchedBytes)}.`,
      ),
    notes(report.problems),
    report.paths.length
      ? table("paths", columns, report.paths, { key, sort, firstRows: FIRST_ROWS })
      : report.complete && empty("This pod has written no file."),
  ];
}
