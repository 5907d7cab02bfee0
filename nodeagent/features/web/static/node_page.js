// A node's page: its series, its events, its pods, and who owns its disks.

import { adjust, podLink } from "./address.js";
import { need } from "./data.js";
import { h } from "./dom.js";
import { countOf, parseTime, shortTime } from "./format.js";
import { aside, empty, eventsOn, eventsSection, section } from "./parts.js";
import { atTheMoment, chartsSection, needHistory } from "./series.js";
import { nodeStorage } from "./storage.js";
import { table } from "./table.js";
import { usageColumns } from "./usage.js";

const FIRST_ROWS = 20;
const DISK_REFRESH_S = 10;

export function nodePage(range, settings, node) {
  const history = needHistory({ node }, range);
  const needThen = atTheMoment(history, range);
  const events = need("events", { node, ...range.params }, range.refreshS());
  const pods = needThen("pods", { node });
  const disk = needThen("disk", { node }, DISK_REFRESH_S);
  if (
    [history, events, pods, disk].every((each) => !each.value && each.error && each.error === history.error)
  ) {
    const advice =
      `\`nodeagent check --node ${node}\` examines its agent. If the node is dead, ` +
      "`nodeagent ui --state-dir DIR` shows a copy of its /var/lib/nodeagent.";
    return [section("This node", history, () => null), !history.isMissing && aside(advice)];
  }
  return [
    chartsSection(history, eventsOn(node, events), range),
    eventsSection(node, events),
    section("Pods", pods, (report) => podTable(node, report, settings.filter ?? ""), filterField(settings)),
    section("Disk", disk, (report) => nodeStorage(node, report)),
  ];
}

function filterField(settings) {
  return h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter the pods",
    value: settings.filter ?? "",
    oninput: (event) => adjust({ filter: event.target.value }),
  });
}

function podTable(node, report, filter) {
  const hasPods = report.pods.length > 0;
  const all = hasPods ? report.pods : report.cgroups;
  const name = (row) => (hasPods ? `${row.namespace}/${row.name}` : row.name);
  const rows = all.filter((row) =>
    `${name(row)} ${row.workloadName ?? ""}`.toLowerCase().includes(filter.toLowerCase()),
  );
  const link = (pod) => [
    h("a", { href: podLink(node, pod.namespace, pod.name) }, name(pod)),
    pod.finished && " (ended)",
  ];
  const first = {
    name: "name",
    title: hasPods ? "Pod" : "Cgroup",
    value: name,
    show: hasPods ? link : name,
    isText: true,
  };
  const when = shortTime(parseTime(report.time));
  const running = report.pods.filter((pod) => !pod.finished).length;
  return [
    hasPods
      ? aside(`${countOf(running, "pod")} at ${when}.`)
      : aside(
          `No pod runs here at ${when}.`,
          all.length > 0 && " These are the machine's cgroups and services.",
        ),
    rows.length
      ? table("pods", [first, ...usageColumns(all)], rows, { key: name, sort: "-cpu", firstRows: FIRST_ROWS })
      : all.length > 0 && empty("Nothing matches the filter."),
  ];
}
