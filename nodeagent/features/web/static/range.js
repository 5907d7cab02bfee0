// The one time range that governs a page, and the bar that changes it.

import { change, site } from "./address.js";
import { h } from "./dom.js";
import { clock, date, dateTime, parseAge, parseTime, rfc3339, zone } from "./format.js";

const PRESETS = ["15m", "1h", "6h", "24h", "7d", "14d", "30d"];
const SHORTEST_S = 10;
const LONGEST_S = 400 * 86400;
const BEFORE_EVENT_S = 900;
const AFTER_EVENT_S = 300;
const LIVE_REFRESH_S = 5;

/** Returns the present, which for a copied recording is its end. */
export function nowS() {
  return site.kind === "copy" ? Math.ceil(site.last) : Date.now() / 1000;
}

/** Reads `from`, `to` and `at`. It throws RangeError if one of them is wrong. */
export function readRange(settings, defaultAge) {
  const from = settings.from ?? defaultAge;
  const untilS = settings.to ? timeOf("to", settings.to) : nowS();
  const isAge = !Number.isNaN(parseAge(from));
  const sinceS = isAge ? untilS - parseAge(from) : timeOf("from", from);
  if (!(sinceS < untilS)) throw new RangeError("the range ends before it starts");
  const isLive = !settings.to && site.kind !== "copy";
  return {
    sinceS,
    untilS,
    isLive,
    age: isAge && !settings.to ? from : null,
    atS: settings.at ? timeOf("at", settings.at) : null,
    // The server is told an age, so that the question stays the same while the page is live.
    params: isLive
      ? { since: isAge ? from : rfc3339(sinceS) }
      : { since: rfc3339(sinceS), until: rfc3339(untilS) },
    refreshS: (seconds = LIVE_REFRESH_S) => (isLive ? Math.max(seconds, LIVE_REFRESH_S) : Infinity),
  };
}

/** Returns the settings for a fixed range, which is kept within the limits and out of the future. */
export function fixed(sinceS, untilS) {
  const lengthS = Math.min(Math.max(untilS - sinceS, SHORTEST_S), LONGEST_S - 2);
  const endS = Math.min(Math.ceil(untilS), Math.ceil(nowS()));
  return { from: rfc3339(Math.floor(endS - lengthS)), to: rfc3339(endS) };
}

/** Returns the settings that show a moment with what led up to it. */
export function around(timeS) {
  return { ...fixed(timeS - BEFORE_EVENT_S, Math.min(timeS + AFTER_EVENT_S, nowS())), at: rfc3339(timeS) };
}

/** Goes to a fixed range. A chosen moment is dropped if it lies outside. */
export function zoomTo(range, sinceS, untilS) {
  const keepsMoment = range.atS >= sinceS && range.atS <= untilS;
  change({ ...fixed(sinceS, untilS), ...(keepsMoment ? {} : { at: null }) });
}

export function zoomBy(range, factor, centreS = (range.sinceS + range.untilS) / 2) {
  const halfS = ((range.untilS - range.sinceS) * factor) / 2;
  zoomTo(range, centreS - halfS, centreS + halfS);
}

export function rangeBar(range) {
  const { sinceS, untilS } = range;
  const shift = (share) => () =>
    zoomTo(range, ...[sinceS, untilS].map((end) => end + share * (untilS - sinceS)));
  const ages = [...new Set([...PRESETS, range.age ?? PRESETS[0]])];
  return h(
    "div",
    { class: "range", role: "group", "aria-label": "Time range" },
    h(
      "select",
      {
        "aria-label": "Recent range",
        value: range.age ?? "",
        onchange: (event) => change({ from: event.target.value, to: null, at: null }),
      },
      h("option", { value: "", disabled: true }, "Fixed range"),
      ages.map((age) => h("option", { value: age }, `Last ${age}`)),
    ),
    timeField("From", sinceS, (timeS) => timeS < untilS && zoomTo(range, timeS, untilS)),
    timeField("To", untilS, (timeS) => timeS > sinceS && zoomTo(range, sinceS, timeS)),
    h(
      "span",
      { class: "buttons" },
      h("button", { onclick: shift(-0.5), "aria-label": "Earlier" }, "←"),
      h("button", { onclick: () => zoomBy(range, 3) }, "Zoom out"),
      h("button", { onclick: shift(0.5), "aria-label": "Later", disabled: untilS >= nowS() - 1 }, "→"),
    ),
    site.kind !== "copy" && liveSwitch(range),
    h("span", { class: "quiet" }, zone()),
    range.atS != null &&
      h(
        "button",
        { key: "moment", class: "moment", onclick: () => change({ at: null }), title: "Forget this moment" },
        `At ${dateTime(range.atS)} ✕`,
      ),
  );
}

function liveSwitch(range) {
  const age = PRESETS.find((each) => parseAge(each) >= range.untilS - range.sinceS - 2) ?? PRESETS.at(-1);
  const toggle = () =>
    change(range.isLive ? fixed(range.sinceS, range.untilS) : { from: age, to: null, at: null });
  const title = range.isLive ? "Fix this range, so that a link keeps showing it" : "Follow the present";
  return h("button", { class: "live", "aria-pressed": String(range.isLive), title, onclick: toggle }, "Live");
}

function timeField(label, timeS, choose) {
  // A field reports a change for every digit, so it counts only when it is left or Enter is pressed.
  const commit = ({ target }) => target.value !== target.dataset.entered && choose(parseTime(target.value));
  return h("input", {
    type: "datetime-local",
    step: 1,
    "aria-label": label,
    value: `${date(timeS)}T${clock(timeS)}`,
    onfocus: ({ target }) => (target.dataset.entered = target.value),
    onblur: commit,
    onkeydown: (event) => event.key === "Enter" && commit(event),
  });
}

function timeOf(name, text) {
  const timeS = /^\d{4}-/.test(text) ? parseTime(text) : NaN;
  if (Number.isNaN(timeS)) throw new RangeError(`${name}=${text} is no time such as 2025-01-02T03:04:05Z`);
  return timeS;
}
