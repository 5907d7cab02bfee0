// Draws the page that the address names, whenever the address, the data or the time changes.

import { current, linkTo, nodeLink, site } from "./address.js";
import { pointer } from "./chart_input.js";
import { clusterPage } from "./cluster_page.js";
import { costPage } from "./cost_page.js";
import { collecting, forgetAll, onArrival } from "./data.js";
import { h, keepingFocus, patch, printable } from "./dom.js";
import { nodePage } from "./node_page.js";
import { podPage } from "./pod_page.js";
import { rangeBar, readRange } from "./range.js";

const TICK_MS = 1000;
const FIRST_TITLE = site.kind === "cluster" ? "Cluster" : "Overview";
// By the first part of the path: how many more parts it has, its default range, and its title.
const PAGES = new Map([
  ["cluster", { draw: clusterPage, parts: 0, age: "24h", title: () => FIRST_TITLE }],
  ["node", { draw: nodePage, parts: 1, age: "1h", title: (node) => node }],
  ["pod", { draw: podPage, parts: 3, age: "1h", title: (node, namespace, name) => `${namespace}/${name}` }],
  ["cost", { draw: costPage, parts: 0, age: "7d", title: () => "Cost" }],
]);
const header = document.querySelector("header");
const main = document.querySelector("main");
let shownPath = null;
let isLive = false;
let isQueued = false;

function draw() {
  isQueued = false;
  try {
    keepingFocus(() => collecting(drawPage));
  } catch (error) {
    const isAddress = error instanceof RangeError || error instanceof URIError;
    const cause = isAddress ? "This address is wrong" : "This page can't be drawn";
    patch(
      main,
      h(
        "p",
        { class: "state failed", role: "alert" },
        `${cause}: ${error.message}. `,
        h("a", { href: "#/" }, "Go to the first page"),
        ".",
      ),
    );
    if (!isAddress) throw error;
  }
}

function drawPage() {
  isLive = false;
  const { parts, settings } = current();
  const [kind, ...names] = parts;
  const page = PAGES.get(kind);
  if (page?.parts !== names.length) throw new RangeError(`there is no page ${parts.join("/")}`);
  const range = readRange(settings, page.age);
  const title = page.title(...names);
  if (shownPath !== JSON.stringify(parts)) enter(JSON.stringify(parts), title);
  isLive = range.isLive;
  patch(header, [navigation(kind, names[0]), rangeBar(range)]);
  patch(main, [h("h1", null, title), page.draw(range, settings, ...names)]);
}

/** Starts another page, with nothing left of the last one. */
function enter(path, title) {
  forgetAll();
  pointer.timeS = pointer.anchorS = null;
  document.title = `${printable(title)} · nodeagent`;
  if (shownPath !== null) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  shownPath = path;
}

function navigation(kind, shownNode) {
  const node = shownNode ?? (site.kind === "cluster" ? null : site.name);
  const link = (page, href, text) =>
    h("a", { key: page, href, "aria-current": page === kind && "page" }, text);
  return h(
    "nav",
    null,
    h("strong", null, "nodeagent"),
    link("cluster", linkTo(["cluster"], { at: null }), FIRST_TITLE),
    node && link("node", nodeLink(node), node),
    link("cost", linkTo(["cost"], { at: null }), "Cost"),
    site.kind === "copy" && h("span", { class: "badge warn" }, "a copied recording"),
  );
}

function drawSoon() {
  if (!isQueued) requestAnimationFrame(draw);
  isQueued = true;
}

onArrival(drawSoon);
pointer.onMove = drawSoon;
addEventListener("hashchange", draw);
setInterval(() => isLive && pointer.anchorS == null && drawSoon(), TICK_MS);
draw();
