// Figures and times as text. A figure that is unknown is a dash, never 0.

const UNKNOWN = "–";
const AGE = /^(\d{1,6})([smhd])$/;
const UNITS_S = { d: 86400, h: 3600, m: 60, s: 1 };

const known = (format) => (value) => (value == null ? UNKNOWN : format(value));
const trimmed = (number) => String(Number(number.toPrecision(3)));
const two = (number) => String(number).padStart(2, "0");

export const bytes = known((size) => {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let power = 0;
  while (Math.abs(size) / 1024 ** power >= 1024 && power < units.length - 1) power += 1;
  return `${power ? trimmed(size / 1024 ** power) : Math.round(size)} ${units[power]}`;
});
export const rate = known((perSecond) => `${bytes(perSecond)}/s`);
export const growth = known((perSecond) => (perSecond > 0 ? "+" : "") + rate(perSecond));
export const cores = known((used) =>
  used >= 1 || used === 0 ? trimmed(used) : `${Number((used * 1000).toFixed(+(used < 0.01)))}m`,
);
export const percent = known((ratio) => `${Number((ratio * 100).toFixed(+(ratio < 0.1)))}%`);
export const number = known((value) => value.toLocaleString("en"));
export const hours = known((value) => (value >= 100 ? number(Math.round(value)) : trimmed(value)));
export const countOf = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const share = (used, whole) => (used == null || !whole ? null : used / whole);

export const dollars = known((amount) => {
  const size = Math.abs(amount);
  const digits = size && size < 0.1 ? { maximumSignificantDigits: 2 } : {};
  return amount.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
});

export const duration = known((seconds) => {
  if (seconds < 59.5) return `${seconds < 10 ? Number(seconds.toFixed(2)) : Math.round(seconds)}s`;
  const [large, small] = seconds >= 86400 ? "dh" : seconds >= 3600 ? "hm" : "ms";
  const parts = Math.round(seconds / UNITS_S[small]);
  const perLarge = UNITS_S[large] / UNITS_S[small];
  return `${Math.floor(parts / perLarge)}${large}${parts % perLarge ? `${parts % perLarge}${small}` : ""}`;
});

/** Returns the seconds of an age such as `15m`, or NaN. */
export function parseAge(text) {
  const match = AGE.exec(text);
  return match ? match[1] * UNITS_S[match[2]] : NaN;
}

export const parseTime = (text) => Date.parse(text) / 1000;
export const rfc3339 = (timeS) => new Date(Math.round(timeS * 1000)).toISOString().replace(".000Z", "Z");

export function date(timeS) {
  const local = new Date(timeS * 1000);
  return `${local.getFullYear()}-${two(local.getMonth() + 1)}-${two(local.getDate())}`;
}

export function clock(timeS) {
  const local = new Date(timeS * 1000);
  return [local.getHours(), local.getMinutes(), local.getSeconds()].map(two).join(":");
}

export const dateTime = (timeS) => `${date(timeS)} ${clock(timeS)}`;
export const shortTime = (timeS) =>
  date(timeS) === date(Date.now() / 1000) ? clock(timeS) : dateTime(timeS);
export const zone = () => Intl.DateTimeFormat().resolvedOptions().timeZone;
