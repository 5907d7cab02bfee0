// A pod's page: the verdict, its series and events, containers, processes, storage and start.

import { change, linkWith } from "./address.js";
import { need } from "./data.js";
import { h } from "./dom.js";
import { parseTime, rfc3339 } from "./format.js";
import { aside, empty, eventsOn, eventsSection, section } from "./parts.js";
import { atTheMoment, chartsSection, needHistory } from "./series.js";
import { podStart } from "./start.js";
import { ownerTable, pathTable } from "./storage.js";
import { table } from "./table.js";
import { usageColumns } from "./usage.js";
import { findings, processTable } from "./verdict.js";

const COSTLY_REFRESH_S = 15; // a verdict and a search make the agent read what it otherwise doesn't
const START_REFRESH_S = 30;
const LONG_GONE_S = 12 * 3600; // without a time, an agent looks for a pod only in the last day

export function podPage(range, settings, node, namespace, name) {
  const pod = `${namespace}/${name}`;
  const history = needHistory({ node, pod, container: settings.container }, range);
  const events = need("events", { node, pod, ...range.params }, range.refreshS());
  const lastSample = history.value?.points.at(-1)?.time;
  const isLongGone = range.atS == null && range.untilS - parseTime(lastSample) > LONG_GONE_S;
  const why = isLongGone
    ? need("why", { node, pod, at: lastSample })
    : atTheMoment(history, range)("why", { node, pod }, COSTLY_REFRESH_S);
  const verdict = why.value;
  const isLive = range.isLive && range.atS == null && !isLongGone;
  const isPresent = isLive && ["running", "waiting"].includes(verdict?.state);
  // The rest is of the verdict's moment, which for a pod that has gone is its last sample.
  const needThen = (report, refreshS) =>
    isPresent ? need(report, { node }, refreshS) : need(report, { node, at: verdict.time });
  const isOwn = (each) => each.namespace === namespace && (each.pod ?? each.name) === name;
  const start = need(
    "start",
    { node, pod, at: isLive ? null : rfc3339(range.atS ?? range.untilS) },
    range.refreshS(START_REFRESH_S),
  );
  if ([history, events, why].every((each) => !each.value && each.error && each.error === why.error)) {
    return section("This pod", why, () => null);
  }
  return [
    section("Verdict", why, findings),
    chartsSection(history, eventsOn(node, events), range, wholePodButton(settings)),
    eventsSection(node, events, "No OOM kill, eviction, restart or full volume is recorded in this range."),
    verdict && [
      section("Containers", needThen("pods", range.refreshS()), (report) =>
        containerTable(report.pods.find(isOwn)),
      ),
      section("Processes", why, processTable),
      section("Disk", needThen("disk", COSTLY_REFRESH_S), (report) =>
        owners(report.owners.filter(isOwn), isPresent),
      ),
    ],
    isPresent && section("Largest and growing paths", needPaths(node, pod, range), pathTable),
    section("Start", start, podStart),
  ];
}

function needPaths(node, pod, range) {
  const paths = need("paths", { node, pod }, COSTLY_REFRESH_S);
  return paths.value?.complete === false ? need("paths", { node, pod }, range.refreshS()) : paths;
}

function wholePodButton({ container }) {
  return container && h("button", { onclick: () => change({ container: null }) }, `Container ${container} ✕`);
}

function containerTable(pod) {
  if (!pod?.containers.length) return empty("No container of this pod ran at that moment.");
  const link = (each) =>
    h("a", { href: linkWith({ container: each.name }), title: "Draw this container alone" }, each.name);
  const first = { name: "name", title: "Container", value: (each) => each.name, show: link, isText: true };
  const workload =
    pod.workloadKind && pod.workloadKind !== "Pod" && `Of ${pod.workloadKind} ${pod.workloadName}. `;
  return [
    aside(workload, pod.qosClass && `QoS class ${pod.qosClass}.`),
    table("containers", [first, ...usageColumns(pod.containers)], pod.containers, {
      key: (each) => each.name,
    }),
  ];
}

function owners(own, isPresent) {
  return [
    own.length ? ownerTable(own) : empty("Its disk use has not been measured at that moment."),
    !isPresent &&
      aside(
        "Paths are listed only while a pod runs. The recording keeps one that grew fast or neared a limit.",
      ),
  ];
}
