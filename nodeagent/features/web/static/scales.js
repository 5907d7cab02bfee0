// Round figures for a chart's axes.

import { clock, date } from "./format.js";

const TIME_STEPS_S = [5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 43200, 86400].concat(
  [2, 4, 7, 14, 30, 100].map((days) => days * 86400),
);

/** Returns the marks of a value axis from 0. The last one is at about `highest` or above. Sizes go by powers of two. */
export function valueTicks(highest, isSize) {
  highest *= 0.99; // a busy node is measured a little above its capacity
  const rough = highest / 4;
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = isSize
    ? 2 ** Math.ceil(Math.log2(rough))
    : decade * [1, 2, 2.5, 5, 10].find((factor) => factor * decade >= rough * 0.999);
  return Array.from({ length: Math.ceil(highest / step - 1e-9) + 1 }, (_, index) => index * step);
}

/** Returns at most `most` marks of a time axis, at round times of the local day. */
export function timeTicks(sinceS, untilS, most) {
  const stepS = TIME_STEPS_S.find((each) => (untilS - sinceS) / each <= most) ?? untilS - sinceS;
  const offsetS = new Date(untilS * 1000).getTimezoneOffset() * 60;
  const ticks = [];
  for (let timeS = Math.ceil((sinceS - offsetS) / stepS) * stepS + offsetS; timeS <= untilS; timeS += stepS) {
    const isDay = stepS >= 86400 || clock(timeS) === "00:00:00";
    ticks.push({ timeS, label: isDay ? date(timeS).slice(5) : clock(timeS).slice(0, stepS < 60 ? 8 : 5) });
  }
  return ticks;
}
