// Shows what `nodeagent why` finds, and a pod's processes.

import { h } from "./dom.js";
import { bytes, cores, duration, number, parseTime, percent, rate, shortTime } from "./format.js";
import { aside, empty, notes, prose } from "./parts.js";
import { table } from "./table.js";

const FIRST_ROWS = 15;

export function findings(verdict) {
  const when = shortTime(parseTime(verdict.time));
  const isWhole = !verdict.unchecked.some((each) => each.subjects.some((subject) => subject !== "processes"));
  return [
    aside(verdict.windowSeconds ? `Of the ${duration(verdict.windowSeconds)} up to ${when}.` : `At ${when}.`),
    notes(verdict.notes),
    verdict.findings.map((finding) =>
      h(
        "article",
        { key: `${finding.cause} ${finding.container}`, class: "finding" },
        h("h3", null, h("span", { class: "badge bad" }, finding.cause), " ", finding.summary),
        h(
          "ul",
          null,
          finding.evidence.map((sentence) => h("li", null, sentence)),
        ),
        h("p", null, h("strong", null, "Remedy: "), prose(finding.remedy)),
      ),
    ),
    !verdict.findings.length &&
      h(
        "p",
        { key: "none", class: "state fine" },
        isWhole ? "No finding." : "No finding, in what could be checked.",
      ),
    verdict.unchecked.length > 0 &&
      h(
        "details",
        null,
        h(
          "summary",
          null,
          `Not checked, or only in part: ${[...new Set(verdict.unchecked.flatMap((each) => each.subjects))].join(", ")}`,
        ),
        h(
          "ul",
          null,
          verdict.unchecked.map((each) =>
            h("li", null, `${each.subjects.join(", ")}: `, prose(each.reason), "."),
          ),
        ),
      ),
  ];
}

export function processTable({ processes, unchecked }) {
  if (!processes?.length) {
    const reason = unchecked.find((each) => each.subjects.includes("processes"))?.reason;
    return empty(reason ? `They can't be listed: ${reason}.` : "It has no process at that moment.");
  }
  const figure = (name, title, key, format) => ({ name, title, format, value: (each) => each[key] });
  const text = (name, title) => ({ name, title, isText: true, value: (each) => each[name] ?? "" });
  const columns = [
    text("name", "Process"),
    text("container", "Container"),
    text("state", "State"),
    figure("pid", "PID", "pid", String),
    figure("threads", "Threads", "threads", number),
    figure("cpu", "CPU", "cpuCores", cores),
    figure("memory", "Memory", "memoryBytes", bytes),
    figure("read", "Read", "readBytesPerSecond", rate),
    figure("written", "Written", "writeBytesPerSecond", rate),
    figure("blocked", "Blocked", "blockedRatio", percent),
  ];
  return table("processes", columns, processes, {
    key: (each) => String(each.pid),
    sort: "-cpu",
    firstRows: FIRST_ROWS,
  });
}
