// The cost page: cost and waste over the range, and advice on requests.

import { adviceList, historySelect } from "./advice.js";
import { change, linkWith } from "./address.js";
import { dataUrl, need } from "./data.js";
import { h } from "./dom.js";
import { dateTime, dollars, duration, hours, parseTime, percent, share } from "./format.js";
import { aside, empty, meter, notes, omitted, section, unanswered } from "./parts.js";
import { table } from "./table.js";

const REFRESH_S = 120;
const FIRST_ROWS = 25;
const GROUPS = ["namespace", "workload", "pod", "node"];
const LABEL = "label:";

export function costPage(range, settings) {
  const { namespace, minHistory } = settings;
  const by = settings.by ?? "namespace";
  const params = { ...range.params, by, namespace };
  const cost = need("cost", params, range.refreshS(REFRESH_S));
  const advice = need("advice", { ...range.params, namespace, minHistory }, range.refreshS(5 * REFRESH_S));
  return [
    section(
      "Cost and waste",
      cost,
      (report) => costTable(report, by),
      groupControls(by),
      namespace &&
        h(
          "button",
          { key: "namespace", onclick: () => change({ namespace: null }) },
          `Namespace ${namespace} ✕`,
        ),
      cost.value &&
        h("a", { class: "button", href: dataUrl("cost.csv", params), download: "cost.csv" }, "Download CSV"),
    ),
    section("What to request", advice, adviceList, historySelect(minHistory)),
  ];
}

function groupControls(by) {
  const isLabel = by.startsWith(LABEL);
  const choose = ({ target }) => change({ by: target.value === LABEL ? `${LABEL}app` : target.value });
  return [
    h(
      "select",
      { "aria-label": "Group by", value: isLabel ? LABEL : by, onchange: choose },
      [...new Set([...GROUPS, isLabel ? GROUPS[0] : by])].map((each) =>
        h("option", { value: each }, `By ${each}`),
      ),
      h("option", { value: LABEL }, "By label"),
    ),
    isLabel &&
      h("input", {
        "aria-label": "The label's key",
        value: by.slice(LABEL.length),
        onchange: ({ target }) => change({ by: LABEL + target.value.trim() }),
      }),
  ];
}

function costTable(report, by) {
  const { total, rows } = report;
  const isNamespace = (row) => by === "namespace" && row !== total && !row.name.startsWith("(");
  const name = (row) =>
    isNamespace(row)
      ? h("a", { href: linkWith({ by: "workload", namespace: row.name }) }, row.name)
      : row.name;
  const wasted = (row) => share(row.wasteMicrocents, row.microcents);
  const quantity = (key, title) => ({
    name: key,
    title,
    value: (row) => row.breakdown?.[key],
    format: hours,
  });
  const columns = [
    { name: "name", title: report.keys.join(", "), value: (row) => row.name, show: name, isText: true },
    {
      name: "cost",
      title: "Cost",
      value: (row) => row.dollars,
      show: (row) => meter(share(row.microcents, total.microcents), dollars(row.dollars), false),
    },
    { name: "monthly", title: "A month", value: (row) => row.monthlyDollars, format: dollars },
    { name: "waste", title: "Waste", value: (row) => row.wasteDollars, format: dollars },
    { name: "wasted", title: "Wasted", value: wasted, format: percent },
    quantity("requestedCoreHours", "Core-h requested"),
    quantity("usedCoreHours", "Used"),
    quantity("requestedGibHours", "GiB-h requested"),
    quantity("usedGibHours", "Used"),
    total.storageMicrocents != null && {
      name: "claims",
      title: "Claims",
      value: (row) => share(row.storageMicrocents, 1e8),
      format: dollars,
    },
  ];
  const time = (text) => (text ? dateTime(parseTime(text)) : "now");
  return [
    unanswered(report.unanswered),
    aside(
      `From ${time(report.from)} to ${time(report.to)}, since the ledger keeps whole hours.`,
      ` ${duration(report.billedSeconds)} of that is billed.`,
      report.unanswered.length > 0 && " The nodes above are missing.",
    ),
    rows.length
      ? table("cost", columns, rows, {
          key: (row) => row.name,
          sort: "-cost",
          firstRows: FIRST_ROWS,
          footer: total,
        })
      : empty(
          "Nothing was billed in this range. An agent bills pods only from when it starts.",
        ),
    omitted(report.omitted, "row", "nodeagent cost report"),
    notes(report.notes),
  ];
}
