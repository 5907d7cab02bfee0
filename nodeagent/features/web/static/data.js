// Fetches what a drawing of the page asks for, and on a live page fetches it again from time to time.

const TIMEOUT_MS = 180_000;
const slots = new Map(); // by the data's name
let asked = new Set();
let redraw = () => {};

export function onArrival(listener) {
  redraw = listener;
}

export function dataUrl(name, params) {
  return `data/${name}?${new URLSearchParams(Object.entries(params).filter(([, value]) => value != null))}`;
}

/**
 * Returns what is known so far: `value`, or `error` with `isMissing` if there is no such data, and `isLoading`.
 * While other parameters load, the old value stays, so that the page doesn't jump.
 */
export function need(name, params, refreshS = Infinity) {
  const url = dataUrl(name, params);
  const slot = slots.get(name) ?? {};
  slots.set(name, slot);
  asked.add(name);
  const isDue = !slot.request && !document.hidden && performance.now() - slot.fetchedMs >= refreshS * 1000;
  if (slot.url !== url || isDue) load(slot, url);
  return slot;
}

/** Runs `draw`, and then forgets the data that it didn't ask for. */
export function collecting(draw) {
  asked = new Set();
  draw();
  for (const name of slots.keys()) if (!asked.has(name)) forget(name);
}

export function forgetAll() {
  for (const name of slots.keys()) forget(name);
}

export function retry() {
  for (const slot of slots.values()) if (slot.error) slot.url = null;
  redraw();
}

function forget(name) {
  slots.get(name).request?.abort();
  slots.delete(name);
}

async function load(slot, url) {
  slot.request?.abort();
  const request = new AbortController();
  const isRefresh = slot.url === url;
  Object.assign(slot, { url, request, isLoading: !isRefresh }, isRefresh ? {} : { error: null });
  const outcome = await fetchOutcome(url, AbortSignal.any([request.signal, AbortSignal.timeout(TIMEOUT_MS)]));
  if (request.signal.aborted) return;
  // After a failed refresh the last answer stays, marked as old. It is no answer to another question.
  const kept = isRefresh && !outcome.isMissing ? {} : { value: null };
  Object.assign(slot, kept, outcome, { request: null, isLoading: false, fetchedMs: performance.now() });
  redraw();
}

async function fetchOutcome(url, signal) {
  try {
    const response = await fetch(url, { signal });
    if (response.ok) return { value: await response.json(), error: null, isMissing: false };
    const text = (await response.text()).trim().replace(/^[A-Z][A-Za-z ]+: /, "");
    return { error: text || `status ${response.status}`, isMissing: response.status === 404 };
  } catch (error) {
    const causes = {
      TimeoutError: `no answer came in ${TIMEOUT_MS / 60_000} minutes`,
      SyntaxError: "the answer is not JSON",
    };
    const silence =
      "the server of this page doesn't answer; start it again, and open the link that it prints";
    return { error: causes[error.name] ?? silence, isMissing: false };
  }
}
