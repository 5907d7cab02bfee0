// What the pointer and the keys do on a chart. All charts of a page share one cursor.

import { change } from "./address.js";
import { rfc3339 } from "./format.js";
import { zoomBy, zoomTo } from "./range.js";

const SHORTEST_DRAG_PX = 5;
const LONG_STEP_POINTS = 10;

/** `timeS` is the cursor's, and `anchorS` is where a drag began. `onMove` is called when either changes. */
export const pointer = { timeS: null, anchorS: null, anchorPx: 0, onMove: () => {} };

export function chartHandlers(range, timesS) {
  const timeOf = (event) => {
    const box = event.currentTarget.querySelector(".ground").getBoundingClientRect();
    const share = Math.min(1, Math.max(0, (event.clientX - box.left) / box.width));
    return range.sinceS + share * (range.untilS - range.sinceS);
  };
  const leave = () => move(null, null);
  return {
    onpointermove: (event) => move(timeOf(event), pointer.anchorS),
    onpointerdown: (event) => {
      if (event.button !== 0 || event.target.closest("a")) return;
      event.currentTarget.setPointerCapture(event.pointerId);
      pointer.anchorPx = event.clientX;
      move(timeOf(event), timeOf(event));
    },
    onpointerup: (event) => {
      const [startS, endS] = [pointer.anchorS, timeOf(event)];
      if (startS == null) return;
      leave();
      if (Math.abs(event.clientX - pointer.anchorPx) < SHORTEST_DRAG_PX)
        choose(timesS[nearest(timesS, endS)]);
      else zoomTo(range, Math.min(startS, endS), Math.max(startS, endS));
    },
    onpointerleave: leave,
    onpointercancel: leave,
    onblur: () => pointer.anchorS == null && leave(),
    onkeydown: (event) => press(event, range, timesS),
  };
}

function press(event, range, timesS) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const index = nearest(timesS, pointer.timeS ?? range.atS ?? range.untilS);
  const goTo = (target) => move(timesS[Math.min(Math.max(0, target), timesS.length - 1)], null);
  const step = event.shiftKey ? LONG_STEP_POINTS : 1;
  const zoomIn = () => zoomBy(range, 1 / 3, timesS[index]);
  const action = {
    ArrowLeft: () => goTo(index - step),
    ArrowRight: () => goTo(index + step),
    Home: () => goTo(0),
    End: () => goTo(Infinity),
    Enter: () => choose(timesS[index]),
    Escape: () => [move(null, null), change({ at: null })],
    "+": zoomIn,
    "=": zoomIn,
    "-": () => zoomBy(range, 3),
  }[event.key];
  if (action) {
    event.preventDefault();
    action();
  }
}

function move(timeS, anchorS) {
  Object.assign(pointer, { timeS, anchorS });
  pointer.onMove();
}

const choose = (timeS) => change({ at: rfc3339(timeS) });

function nearest(timesS, timeS) {
  const distances = timesS.map((each) => Math.abs(each - timeS));
  return distances.indexOf(Math.min(...distances));
}
