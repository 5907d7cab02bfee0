// The charts of a node, a pod or a container, and the moment that the rest of their page shows.

import { chart } from "./chart.js";
import { need } from "./data.js";
import { h } from "./dom.js";
import { bytes, cores, percent, rate, rfc3339 } from "./format.js";
import { aside, empty, section } from "./parts.js";

const MIB = 2 ** 20;
const POINTS = 720; // about what the server gives; the charts are refreshed once for each

const line = (key, label, style) => ({ key, label, style });
const peak = (key, peakOf) => ({ ...line(key, "peak", "peak"), peakOf });
const rates = (title, ...series) => ({ title, format: rate, isSize: true, least: 4096, series });
const ratios = (title, ...series) => ({ title, format: percent, least: 0.04, series });

function charts(isNode) {
  const limit = isNode ? "capacity" : "limit";
  return [
    {
      title: "CPU",
      format: cores,
      least: 0.004,
      series: [
        line("cpuCores", "used", "first"),
        peak("cpuPeakCores", "cpuCores"),
        line("cpuRequestCores", "request", "request"),
        line("cpuLimitCores", limit, "limit"),
      ],
    },
    {
      title: "Memory",
      format: bytes,
      isSize: true,
      least: MIB,
      series: [
        line("workingSetBytes", "working set", "first"),
        peak("workingSetPeakBytes", "workingSetBytes"),
        line("cacheBytes", "cache", "second"),
        line("memoryRequestBytes", "request", "request"),
        line("memoryLimitBytes", limit, "limit"),
      ],
    },
    {
      title: "Disk",
      format: bytes,
      isSize: true,
      least: MIB,
      series: [
        line("diskBytes", "used", "first"),
        line("ephemeralBytes", "ephemeral", "second"),
        line("ephemeralLimitBytes", "limit", "limit"),
        line("diskCapacityBytes", "capacity", "limit"),
      ],
    },
    ratios(
      "Pressure",
      line("cpuPressureRatio", "CPU", "first"),
      line("memoryPressureRatio", "memory", "second"),
      line("ioPressureRatio", "I/O", "third"),
    ),
    ratios("Throttling", line("throttledRatio", "periods", "first")),
    rates(
      "Disk I/O",
      line("readBytesPerSecond", "read", "first"),
      line("writeBytesPerSecond", "written", "second"),
    ),
    rates(
      "Network",
      line("receiveBytesPerSecond", "in", "first"),
      line("transmitBytesPerSecond", "out", "second"),
    ),
  ];
}

export function needHistory(subject, range) {
  return need(
    "history",
    { ...subject, ...range.params },
    range.refreshS((range.untilS - range.sinceS) / POINTS),
  );
}

export function chartsSection(history, events, range, ...controls) {
  return section(
    "Over time",
    history,
    (value) => {
      const drawn = charts(!value.pod)
        .map((each) => chart(each, value, events, range))
        .filter(Boolean);
      if (!drawn.length) return empty("No sample in this range has a figure to draw. Choose a longer range.");
      const hasPressure = value.points.some((point) => point.cpuPressureRatio != null);
      return [
        h("div", { class: "charts" }, drawn),
        aside(
          "Drag to zoom, and click to see a moment. Shaded times have no samples.",
          !hasPressure && " There are no pressure figures: they need cgroup v2 with PSI.",
        ),
      ];
    },
    controls,
  );
}

/**
 * Returns a function like `need` for the chosen moment. With none chosen that is the present on a live page,
 * and otherwise the range's last sample, so it waits for the history.
 */
export function atTheMoment(history, range) {
  if (range.atS != null) return (name, params) => need(name, { ...params, at: rfc3339(range.atS) });
  if (range.isLive) return (name, params, refreshS) => need(name, params, range.refreshS(refreshS));
  const at = history.value?.points.at(-1)?.time;
  if (at) return (name, params) => need(name, { ...params, at });
  const { error, isMissing } = history;
  return () =>
    history.value ? { error: "this range has no sample", isMissing: true } : { error, isMissing };
}
