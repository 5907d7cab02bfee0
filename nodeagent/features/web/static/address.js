// The page's whole state is in the address, after the #, so that a link shows what its sender saw.

const SHARED = ["from", "to", "at"];

/** Says what the server shows: `kind` is node, cluster or copy, and `last` is a copy's last sample. */
export const site = document.body.dataset;

/** Returns the parts of the path, and the settings. It throws URIError if the address is garbled. */
export function current() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const parts = path ? path.split("/").map(decodeURIComponent) : [];
  const first = site.kind === "cluster" ? ["cluster"] : ["node", site.name];
  return { parts: parts.length ? parts : first, settings: Object.fromEntries(new URLSearchParams(query)) };
}

/** Returns the address of another page, which keeps this one's time. */
export function linkTo(parts, changes = {}) {
  const { settings } = current();
  return spell(parts, { ...Object.fromEntries(SHARED.map((key) => [key, settings[key]])), ...changes });
}

/** Returns this page's address with other settings. One that is null is removed. */
export function linkWith(changes) {
  const { parts, settings } = current();
  return spell(parts, { ...settings, ...changes });
}

/** Changes settings so that Back undoes it. */
export function change(changes) {
  location.hash = linkWith(changes);
}

/** Changes settings without an entry in the history, as for each typed letter. */
export function adjust(changes) {
  location.replace(linkWith(changes));
}

export const podLink = (node, namespace, name, changes) => linkTo(["pod", node, namespace, name], changes);
export const nodeLink = (node, changes) => linkTo(["node", node], changes);

function spell(parts, settings) {
  const given = Object.entries(settings).filter(([, value]) => value != null && value !== "");
  const query = new URLSearchParams(given).toString().replaceAll("%3A", ":");
  return `#/${parts.map(encodeURIComponent).join("/")}${query && "?"}${query}`;
}
