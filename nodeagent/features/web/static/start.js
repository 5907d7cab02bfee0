// Shows a pod's start, phase by phase.

import { h } from "./dom.js";
import { duration, parseTime, shortTime } from "./format.js";
import { aside, empty, notes } from "./parts.js";

export function podStart({ started, starting, warnings }) {
  if (starting) {
    const subject = starting.container ? `Container ${starting.container}` : "It";
    return h(
      "p",
      { class: starting.stuck ? "state failed" : "state" },
      `It has been starting for ${duration(starting.ageSeconds)}. ${subject} waits with ${starting.reason}`,
      starting.message ? `: ${starting.message}` : ".",
    );
  }
  if (!started)
    return [
      notes(warnings),
      empty("The agent has no record of this pod's start. It times only the pods that start while it runs."),
    ];
  const segments = started.segments ?? [];
  return [
    aside(
      `Created at ${shortTime(parseTime(started.creationTime))}.`,
      started.totalSeconds != null &&
        ` Running after ${started.estimated ? "about " : ""}${duration(started.totalSeconds)}.`,
      started.readySeconds != null && ` Ready after ${duration(started.readySeconds)}.`,
    ),
    segments.length ? phases(segments) : empty("The agent didn't see it start, so its phases are unknown."),
  ];
}

function phases(segments) {
  const endS = Math.max(...segments.map((each) => each.offsetSeconds + each.durationSeconds)) || 1;
  const share = (seconds) => `${(Math.max(0, seconds) / endS) * 100}%`;
  return h(
    "table",
    { class: "phases" },
    h(
      "tbody",
      null,
      [...Map.groupBy(segments, (each) => each.phase)].map(([phase, own]) =>
        h(
          "tr",
          null,
          h("th", { scope: "row", class: "text" }, phase.replaceAll("_", " ")),
          h("td", null, duration(own.reduce((sum, each) => sum + each.durationSeconds, 0))),
          h(
            "td",
            null,
            h(
              "svg",
              { "aria-hidden": "true" },
              own.map((each) =>
                h("rect", {
                  class: "first",
                  x: share(each.offsetSeconds),
                  width: share(each.durationSeconds),
                  height: "100%",
                }),
              ),
            ),
          ),
        ),
      ),
    ),
  );
}
