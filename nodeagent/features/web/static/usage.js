// The columns in which pods, containers and cgroups show what they use.

import { h } from "./dom.js";
import { bytes, cores, number, percent, rate, share } from "./format.js";
import { meter } from "./parts.js";

const sum = (first, second) => (first == null ? null : first + (second ?? 0));
const ofLimit = (use) => share(use.workingSetBytes, use.memoryLimitBytes);
const alarm = (isAlarming, text) => (isAlarming ? h("strong", { class: "bad" }, text) : text);

function pressure(use) {
  const ratios = [use.cpuPressureRatio, use.memoryPressureRatio, use.ioPressureRatio].filter(
    (each) => each != null,
  );
  return ratios.length ? Math.max(...ratios) : null;
}

const COLUMNS = [
  ["cpu", "CPU", (use) => use.cpuCores, cores],
  ["cpuRequest", "Request", (use) => use.cpuRequestCores, cores],
  ["cpuLimit", "Limit", (use) => use.cpuLimitCores, cores],
  ["throttled", "Throttled", (use) => use.throttledRatio, (ratio) => alarm(ratio >= 0.25, percent(ratio))],
  ["memory", "Memory", (use) => use.workingSetBytes, bytes],
  ["memoryRequest", "Request", (use) => use.memoryRequestBytes, bytes],
  ["ofLimit", "Of limit", ofLimit, (ratio) => meter(ratio)],
  ["pressure", "Pressure", pressure, (ratio) => alarm(ratio >= 0.4, percent(ratio))],
  ["disk", "Disk", (use) => use.diskBytes, bytes],
  ["io", "I/O", (use) => sum(use.readBytesPerSecond, use.writeBytesPerSecond), rate],
  ["network", "Network", (use) => sum(use.receiveBytesPerSecond, use.transmitBytesPerSecond), rate],
  ["oom", "OOM kills", (use) => use.oomKills, (kills) => alarm(kills > 0, number(kills))],
];

/** Returns the columns for rows that have a `use`. Except for CPU, one that no row has a figure for is left out. */
export function usageColumns(rows) {
  return COLUMNS.filter(
    ([name, , value]) => name === "cpu" || rows.some((row) => value(row.use) != null),
  ).map(([name, title, value, format]) => ({ name, title, format, value: (row) => value(row.use) }));
}
