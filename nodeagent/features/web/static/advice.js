// Shows what `nodeagent rightsize` advises, with each workload's patch.

import { change } from "./address.js";
import { h } from "./dom.js";
import { bytes, cores, countOf, dateTime, dollars, duration, parseTime } from "./format.js";
import { aside, empty, notes, omitted, unanswered } from "./parts.js";

const USUAL_HISTORY_S = "10800";
const HISTORIES_S = ["60", "600", "3600", USUAL_HISTORY_S, "86400", "604800"];

export function historySelect(minHistory = USUAL_HISTORY_S) {
  const onchange = ({ target }) => change({ minHistory: target.value });
  return h(
    "select",
    { "aria-label": "Least history", value: minHistory, onchange },
    [...new Set([...HISTORIES_S, minHistory])].map((each) =>
      h("option", { value: each }, `With at least ${duration(Number(each))} of history`),
    ),
  );
}

export function adviceList(advice) {
  const [since, until] = [advice.since, advice.until].map((each) => dateTime(parseTime(each)));
  return [
    unanswered(advice.unanswered),
    aside(`By the use from ${since} to ${until}. This page changes nothing: run a patch yourself.`),
    notes(advice.notes),
    advice.workloads.map(workload),
    omitted(advice.omitted, "workload", "nodeagent rightsize"),
    advice.tooShort > 0
      ? empty(
          `No advice for ${countOf(advice.tooShort, "container")} with at most ${duration(advice.longestShortSeconds)} of history. Wait, or ask for less history above.`,
        )
      : !advice.workloads.length && empty("No container ran in this range."),
  ];
}

function workload({ containers, patch, noPatch }) {
  const title = `${containers[0].namespace}/${containers[0].kind}/${containers[0].name}`;
  const savings = containers.map((each) => each.monthlySavingDollars).filter((each) => each != null);
  const saving = savings.reduce((sum, each) => sum + each, 0);
  const headings = ["CPU request", "95th percentile", "Peak", "Advice", "Memory request", "Peak", "Advice"];
  return h(
    "article",
    { key: title, class: "workload" },
    h(
      "h3",
      null,
      title,
      " ",
      savings.length > 0 &&
        h(
          "span",
          { class: saving >= 0 ? "badge fine" : "badge warn" },
          `${saving >= 0 ? "saves" : "costs"} ${dollars(Math.abs(saving))} a month`,
        ),
    ),
    h(
      "div",
      { class: "scroller" },
      h(
        "table",
        null,
        h(
          "thead",
          null,
          h(
            "tr",
            null,
            h("th", { class: "text" }, "Container"),
            headings.map((each) => h("th", null, each)),
          ),
        ),
        h("tbody", null, containers.map(containerRow)),
      ),
    ),
    notes(
      containers.flatMap((each) =>
        (each.notes ?? []).map((note) => `${each.container || "The pod"}: ${note}`),
      ),
    ),
    patch
      ? h("pre", { tabindex: 0, "aria-label": "The patch" }, h("code", null, patch))
      : aside(`${noPatch[0].toUpperCase()}${noPatch.slice(1)}.`),
  );
}

function containerRow({ container, cpu = {}, memory = {} }) {
  const advised = (text) => h("strong", null, text);
  const cells = [
    ...[cpu.requestCores, cpu.percentileCores, cpu.peakCores].map(cores),
    advised(cores(cpu.recommendedCores)),
    ...[memory.requestBytes, memory.peakBytes].map(bytes),
    advised(bytes(memory.recommendedBytes)),
  ];
  return h(
    "tr",
    null,
    h("td", { class: "text" }, container || "(the pod)"),
    cells.map((each) => h("td", null, each)),
  );
}
