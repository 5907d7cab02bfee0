// What the pages share: sections with their loading and failed states, notes, bars and lists of events.

import { nodeLink, podLink, site } from "./address.js";
import { retry } from "./data.js";
import { h } from "./dom.js";
import { countOf, parseTime, percent, shortTime } from "./format.js";
import { around } from "./range.js";
import { table } from "./table.js";

const NODES_NAMED = 8;
const EVENT_ROWS = 8;
const NO_EVENT = "No OOM kill, eviction, restart, full disk or gap is recorded in this range.";

/** Draws a section from data that may still be loading, or have failed. `draw` gets its value. */
export function section(title, data, draw, ...controls) {
  const { value, error, isLoading } = data;
  return h(
    "section",
    { key: title, "aria-label": title, "aria-busy": String(Boolean(isLoading)) },
    h("div", { class: "heading" }, h("h2", null, title), controls),
    error && failure(data),
    !value && !error && h("p", { class: "state", role: "status" }, "Loading…"),
    value && h("div", { key: "body", class: isLoading || error ? "old" : null }, draw(value)),
  );
}

function failure({ value, error, isMissing }) {
  if (isMissing) return h("p", { class: "state", role: "status" }, "No data: ", prose(error), ".");
  return h(
    "p",
    { class: "state failed", role: "alert" },
    value ? "The figures below are old. The refresh failed: " : "This can't be shown: ",
    prose(error),
    ". ",
    h("button", { onclick: retry }, "Try again"),
  );
}

/** Shows the parts of a sentence that stand between backticks as code. */
export function prose(text) {
  return text.split(/`([^`]*)`/).map((part, index) => (index % 2 ? h("code", null, part) : part));
}

export const empty = (text) => h("p", { class: "state" }, prose(text));
export const aside = (...text) =>
  h(
    "p",
    { class: "quiet" },
    text.map((each) => each && prose(each)),
  );
export const notes = (lines) =>
  (lines ?? []).map((line) => h("p", { class: "note" }, h("strong", null, "Note: "), prose(line)));
export const omitted = (count, noun, command) =>
  count > 0 && aside(`\`${command}\` shows ${countOf(count, `more ${noun}`)}.`);

/** Names the nodes whose figures are missing, and why. */
export function unanswered(causes) {
  return causes.map(({ error, nodes }) =>
    h(
      "p",
      { class: "state failed", role: "alert" },
      h("strong", null, nodes.slice(0, NODES_NAMED).join(", ")),
      nodes.length > NODES_NAMED && ` and ${countOf(nodes.length - NODES_NAMED, "more node")}`,
      ": ",
      prose(error),
    ),
  );
}

/** Shows a share as a bar beside its figure. */
export function meter(ratio, text = percent(ratio), isAlarming = ratio >= 0.9) {
  if (ratio == null) return text;
  return h(
    "span",
    { class: "meter" },
    text,
    h(
      "svg",
      { "aria-hidden": "true" },
      h("rect", {
        class: isAlarming ? "bad" : "fine",
        width: `${Math.min(100, ratio * 100)}%`,
        height: "100%",
      }),
    ),
  );
}

/** Returns the address of an event's pod or node at its moment. */
export function eventLink(event) {
  const moment = { ...around(parseTime(event.time)), ...(event.type === "Gap" ? { at: null } : {}) };
  return event.pod ? podLink(event.node, event.namespace, event.pod, moment) : nodeLink(event.node, moment);
}

export function eventSubject(event) {
  return event.pod
    ? `${event.namespace}/${event.pod}${event.container && ` ${event.container}`}`
    : event.node;
}

/** Returns a report's events under the name by which the pages know their node, which its agent may not use. */
export const eventsOn = (node, data) => data.value?.events.map((event) => ({ ...event, node })) ?? [];

export function eventsSection(node, data, none) {
  return section("Events", data, (report) => [
    notes(report.warnings),
    eventTable(eventsOn(node, data), { none }),
    omitted(report.omitted, "event", eventsCommand(node)),
  ]);
}

const eventsCommand = (node) => `nodeagent events${site.kind === "cluster" ? ` --node ${node}` : ""}`;

export function eventTable(events, { withNodes = false, none = NO_EVENT } = {}) {
  if (!events.length) return empty(none);
  const columns = [
    { name: "time", title: "Time", value: (each) => parseTime(each.time), isText: true, show: timeLink },
    { name: "type", title: "Event", value: (each) => each.type, isText: true, show: badge },
    withNodes && { name: "node", title: "Node", value: (each) => each.node, isText: true },
    { name: "of", title: "Of", value: eventSubject, isText: true },
    { name: "message", title: "Evidence", value: (each) => each.message, isText: true, wraps: true },
  ];
  const key = (each) => `${each.time} ${each.type} ${each.node} ${eventSubject(each)}`;
  return table("events", columns, events, { key, sort: "-time", firstRows: EVENT_ROWS });
}

const timeLink = (event) => h("a", { href: eventLink(event) }, shortTime(parseTime(event.time)));
const badge = (event) =>
  h("a", { href: eventLink(event), class: `badge ${severity(event)}`, tabindex: -1 }, event.type);
export const severity = (event) => (["OOMKilled", "Evicted"].includes(event.type) ? "bad" : "warn");
