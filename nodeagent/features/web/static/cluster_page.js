// The first page: what needs attention, then the nodes, and a search for a pod.

import { adjust, nodeLink, podLink, site } from "./address.js";
import { need } from "./data.js";
import { h } from "./dom.js";
import { bytes, cores, countOf, duration, growth, number, percent, share } from "./format.js";
import { aside, empty, eventTable, meter, notes, omitted, section, unanswered } from "./parts.js";
import { ownerName } from "./storage.js";
import { table } from "./table.js";

const LEAST_REFRESH_S = 10;
const NODES_PER_REFRESH_S = 25; // every refresh asks each agent once, through the API server
const TYPING_PAUSE_MS = 300;
const CHECK_ADVICE = "`nodeagent check -A` examines every agent, and gives a remedy for each problem.";
const EVERY_NODE = site.kind === "cluster" ? " -A" : "";
const FIRST_ROWS = 8;
let nodeCount = 0;
let typing;

export function clusterPage(range, settings) {
  const refreshS = range.refreshS(Math.max(LEAST_REFRESH_S, nodeCount / NODES_PER_REFRESH_S));
  const cluster = need("cluster", range.params, refreshS);
  nodeCount = cluster.value?.nodes.length ?? 0;
  const text = settings.q?.trim();
  return [
    section("Needs attention", cluster, attention),
    section(
      "Find a pod",
      text ? need("search", { ...range.params, text }) : { value: {} },
      (found) => matches(found, range),
      searchField(settings),
    ),
    cluster.value &&
      section("Nodes", { ...cluster, error: null, isLoading: cluster.isLoading || cluster.error }, nodeTable),
  ];
}

function attention(cluster) {
  const troubled = Map.groupBy(
    cluster.nodes.flatMap((node) => node.problems.map((problem) => [problem, node.name])),
    ([problem]) => problem,
  );
  const problems = [...troubled].map(([error, pairs]) => ({ error, nodes: pairs.map(([, name]) => name) }));
  const hasEvents = cluster.nodes.some((node) => node.events != null);
  const hasDisks = cluster.nodes.some((node) => node.diskRatio != null);
  const isPartial = cluster.unanswered.length > 0;
  return [
    isPartial &&
      h(
        "div",
        { key: "down" },
        h("h3", null, "Agents that gave no answer"),
        unanswered(cluster.unanswered),
        aside(CHECK_ADVICE),
      ),
    notes(cluster.notes),
    problems.length > 0 &&
      h("div", { key: "problems" }, h("h3", null, "Agents with a problem"), unanswered(problems)),
    hasEvents &&
      h(
        "div",
        { key: "events" },
        h("h3", null, `Recent events${isPartial ? " on the other nodes" : ""}`),
        eventTable(cluster.events, { withNodes: true }),
        omitted(cluster.omittedEvents, "event", `nodeagent events${EVERY_NODE}`),
      ),
    hasDisks &&
      h(
        "div",
        { key: "disks" },
        h("h3", null, `Disks that fill${isPartial ? " on the other nodes" : ""}`),
        diskTable(cluster.disks),
        omitted(cluster.omittedDisks, "disk", `nodeagent disk${EVERY_NODE} --sort growth`),
      ),
  ];
}

function diskTable(disks) {
  if (!disks.length) return empty("No filesystem is nearly full, and no pod's storage grows fast.");
  const what = (disk) => disk.mountPoint ?? `${disk.namespace}/${disk.pod}, ${ownerName(disk)}`;
  const href = (disk) => (disk.pod ? podLink(disk.node, disk.namespace, disk.pod) : nodeLink(disk.node));
  const used = (disk) => disk.usedRatio ?? share(disk.nextLimit?.usedBytes, disk.nextLimit?.limitBytes);
  const columns = [
    {
      name: "what",
      title: "What",
      value: what,
      show: (disk) => h("a", { href: href(disk) }, what(disk)),
      isText: true,
    },
    { name: "node", title: "Node", value: (disk) => disk.node, isText: true },
    {
      name: "used",
      title: "Used",
      value: used,
      show: (disk) => (used(disk) == null ? bytes(disk.usedBytes) : meter(used(disk))),
    },
    { name: "growth", title: "Growth", value: (disk) => disk.growthBytesPerSecond, format: growth },
    { name: "fullIn", title: "Full in", value: (disk) => disk.fullInSeconds, format: duration },
    { name: "path", title: "Path", value: (disk) => disk.culpritPath ?? "", isText: true, wraps: true },
  ];
  return table("disks", columns, disks, {
    key: (disk) => `${disk.node} ${what(disk)}`,
    firstRows: FIRST_ROWS,
  });
}

function nodeTable(cluster) {
  const silent = cluster.unanswered.flatMap((cause) => cause.nodes.map((name) => ({ name, isSilent: true })));
  const nodes = [...cluster.nodes, ...silent];
  const link = (node) => [
    h("a", { href: nodeLink(node.name) }, node.name),
    node.isSilent && [" ", h("span", { class: "badge bad" }, "no answer")],
  ];
  const gauge = (name, title, used, whole, format) => ({
    name,
    title,
    value: (node) => share(node[used], node[whole]),
    show: (node) =>
      meter(
        share(node[used], node[whole]),
        node[used] == null ? percent(null) : `${format(node[used])} of ${format(node[whole])}`,
      ),
  });
  const columns = [
    { name: "name", title: "Node", value: (node) => node.name, show: link, isText: true },
    { name: "pods", title: "Pods", value: (node) => node.pods, format: number },
    gauge("cpu", "CPU", "cpuCores", "cpuLimitCores", cores),
    gauge("memory", "Memory", "workingSetBytes", "memoryLimitBytes", bytes),
    { name: "disk", title: "Fullest disk", value: (node) => node.diskRatio, format: meter },
    { name: "events", title: "Events", value: (node) => node.events, format: number },
  ];
  return [
    aside(`${countOf(nodes.length, "node")}, at the end of the range.`),
    table("nodes", columns, nodes, { key: (node) => node.name, sort: "name" }),
  ];
}

function searchField(settings) {
  const oninput = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => target.isConnected && adjust({ q: target.value }), TYPING_PAUSE_MS);
  };
  return h("input", {
    type: "search",
    placeholder: "A part of namespace/name",
    "aria-label": "Find a pod",
    maxlength: 320,
    value: settings.q ?? "",
    oninput,
  });
}

function matches(found, range) {
  if (!found.pods) return aside("The search also finds pods that ran in this range and have gone.");
  const name = (pod) => `${pod.namespace}/${pod.name}`;
  // A pod's page has a shorter default range, which may miss one that has gone.
  const time = (pod) => (pod.present || !range.age ? {} : { from: range.age });
  const link = (pod) => h("a", { href: podLink(pod.node, pod.namespace, pod.name, time(pod)) }, name(pod));
  const columns = [
    { name: "pod", title: "Pod", value: name, show: link, isText: true },
    { name: "node", title: "Node", value: (pod) => pod.node, isText: true },
    { name: "state", title: "State", value: (pod) => (pod.present ? "present" : "gone"), isText: true },
  ];
  return [
    unanswered(found.unanswered),
    notes(found.notes),
    found.pods.length
      ? table("matches", columns, found.pods, { key: (pod) => `${pod.node} ${name(pod)}` })
      : empty("No pod of this range has that in its name. A longer range finds older pods."),
    found.omitted > 0 && aside(`${countOf(found.omitted, "more pod")} match. Type more of the name.`),
  ];
}
