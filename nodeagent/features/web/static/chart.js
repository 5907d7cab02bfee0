// Draws series over time as SVG. Positions are shares of the chart's size, so it needs no redrawing to resize.

import { adjust, current } from "./address.js";
import { chartHandlers, pointer } from "./chart_input.js";
import { h, printable } from "./dom.js";
import { parseTime, shortTime } from "./format.js";
import { eventLink, eventSubject, severity } from "./parts.js";
import { timeTicks, valueTicks } from "./scales.js";

const WIDTH = 1000;
const HEIGHT = 100;
const TIME_MARKS = 5;
const MISSED_POINTS = 2.5; // so many usual distances between two points are a gap
const LONGEST_USUAL_S = 60; // the old part of a recording has one point a minute, whatever the step
const LATEST_AGE_S = 20; // the last sample may be this old without any being missed
const timelines = new WeakMap();

/**
 * Draws one chart of a history, or nothing if it has none of the series. A chart has a `title`, a `format`, the
 * `least` top of its axis, and `series`, each with the `key` of a point, a `label` and a `style`.
 */
export function chart(spec, history, events, range) {
  const timeline = timelineOf(history);
  const { points, timesS } = timeline;
  // Where each point is one sample, the peak would only repeat the mean.
  const present = spec.series.filter(({ key, peakOf }) =>
    points.some((point) => point[key] != null && (!peakOf || point[key] > point[peakOf] * 1.01)),
  );
  if (!present.length) return null;
  const hidden = current().settings.hide?.split(",") ?? [];
  const shown = present.filter(({ key }) => !hidden.includes(key));
  const highest = Math.max(
    spec.least,
    ...shown.map(({ key }) => Math.max(...points.map((each) => each[key] ?? 0))),
  );
  const ticks = valueTicks(highest, spec.isSize);
  const along = (timeS) => Math.min(1, Math.max(0, (timeS - range.sinceS) / (range.untilS - range.sinceS)));
  const x = (timeS) => `${(along(timeS) * 100).toFixed(2)}%`;
  const band = (style, startS, endS, title) =>
    h(
      "rect",
      { class: style, x: x(startS), width: `${(along(endS) - along(startS)) * 100}%`, height: "100%" },
      title && h("title", null, title),
    );
  const rule = (style, timeS) =>
    h("line", { key: style, class: style, x1: x(timeS), x2: x(timeS), y2: "100%" });
  const position = (timeS, value) =>
    `${(along(timeS) * WIDTH).toFixed(1)} ${((1 - value / ticks.at(-1)) * HEIGHT).toFixed(1)}`;
  const index = pointAt(timeline, pointer.timeS ?? range.atS);
  return h(
    "figure",
    { key: spec.title, class: "chart" },
    h(
      "figcaption",
      null,
      h("h3", null, spec.title),
      h("span", { class: "quiet when" }, index == null ? "no sample" : shortTime(timesS[index])),
      h(
        "div",
        { class: "legends" },
        present.map((series) => legend(series, spec.format(points[index]?.[series.key]), hidden)),
      ),
    ),
    h(
      "svg",
      {
        class: "plot",
        tabindex: 0,
        role: "application",
        "aria-label": `${spec.title} over time. Arrow keys move, Enter picks the moment, + and - zoom.`,
        ...chartHandlers(range, timesS),
      },
      h("rect", { class: "ground", width: "100%", height: "100%" }),
      h(
        "g",
        null,
        gapsOf(timeline, range).map((gap) => band("gap", ...gap, "No samples")),
      ),
      h(
        "g",
        { class: "axis" },
        ticks.map((tick) => valueMark(tick / ticks.at(-1), spec.format(tick))),
      ),
      h(
        "g",
        { class: "axis time" },
        timeTicks(range.sinceS, range.untilS, TIME_MARKS).map(({ timeS, label }) =>
          h("text", { x: x(timeS), y: "100%", dy: 15 }, label),
        ),
      ),
      h(
        "svg",
        { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" },
        shown
          .toReversed()
          .map(({ key, style }) => h("path", { key, class: style, d: path(timeline, key, position) })),
      ),
      h(
        "g",
        null,
        events.filter((event) => event.type !== "Gap").map((event) => mark(event, x)),
      ),
      range.atS >= range.sinceS && range.atS <= range.untilS && rule("moment", range.atS),
      pointer.timeS != null && rule("cursor", pointer.timeS),
      pointer.anchorS != null && band("selection", ...[pointer.anchorS, pointer.timeS].sort((a, b) => a - b)),
    ),
  );
}

/** Returns the points with their times, and for each whether a line leads to it from the one before. */
function timelineOf(history) {
  if (!timelines.has(history)) {
    const timesS = history.points.map((point) => parseTime(point.time));
    const gapMiddlesS = history.gaps.map((gap) => (parseTime(gap.start) + parseTime(gap.end)) / 2);
    // The server lists the node's gaps. A pod's own show only in the distances between its points.
    const distanceS = (index) => timesS[index] - timesS[index - 1];
    const usualS = (index) =>
      Math.max(
        history.stepSeconds,
        5,
        Math.min(LONGEST_USUAL_S, Math.max(distanceS(index - 1) || 0, distanceS(index + 1) || 0)),
      );
    const isJoined = timesS.map(
      (timeS, index) =>
        distanceS(index) <= MISSED_POINTS * usualS(index) &&
        !gapMiddlesS.some((gapS) => timesS[index - 1] < gapS && gapS < timeS),
    );
    timelines.set(history, { points: history.points, timesS, isJoined, stepS: history.stepSeconds });
  }
  return timelines.get(history);
}

/** Returns the start and the end of each time that no line covers. */
function gapsOf({ timesS, isJoined, stepS }, range) {
  const between = timesS.flatMap((timeS, index) =>
    index && !isJoined[index] ? [[timesS[index - 1], timeS]] : [],
  );
  const atTheEnds = [
    [range.sinceS, timesS[0]],
    [timesS.at(-1), range.untilS],
  ];
  return [
    ...between,
    ...atTheEnds.filter(([startS, endS]) => endS - startS > Math.max(MISSED_POINTS * stepS, LATEST_AGE_S)),
  ];
}

/** Returns the index of the point that tells about a time, or of the last one. In a gap there is none. */
function pointAt({ timesS, isJoined, stepS }, timeS) {
  if (timeS == null) return timesS.length - 1;
  const index = timesS.findLastIndex((each) => each <= timeS);
  return index >= 0 && (isJoined[index + 1] || timeS - timesS[index] <= Math.max(stepS, 10)) ? index : null;
}

function path({ points, timesS, isJoined }, key, position) {
  const steps = points.map((point, index) => {
    if (point[key] == null) return "";
    const place = position(timesS[index], point[key]);
    // A line of no length shows a lone point as a dot.
    return isJoined[index] && points[index - 1][key] != null ? `L${place}` : `M${place}h0`;
  });
  return steps.join("");
}

function valueMark(share, label) {
  const y = `${(1 - share) * 100}%`;
  return [h("line", { x2: "100%", y1: y, y2: y }), h("text", { x: -6, y, dy: 4 }, label)];
}

function legend({ key, label, style }, text, hidden) {
  const isHidden = hidden.includes(key);
  const toggle = () =>
    adjust({ hide: (isHidden ? hidden.filter((each) => each !== key) : [...hidden, key]).join(",") });
  return h(
    "button",
    { key, class: `legend ${style}`, "aria-pressed": String(!isHidden), onclick: toggle },
    `${label} `,
    h("b", null, text),
  );
}

function mark(event, x) {
  const at = x(parseTime(event.time));
  const text = printable(`${event.type} ${eventSubject(event)}: ${event.message}`);
  // The table of events has the same links for the keyboard.
  return h(
    "a",
    { class: `mark ${severity(event)}`, href: eventLink(event), tabindex: -1, "aria-label": text },
    h("title", null, text),
    h("line", { x1: at, x2: at, y2: "100%" }),
    h("circle", { cx: at, cy: -6, r: 5 }),
  );
}
