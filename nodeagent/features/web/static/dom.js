// Describes elements as plain objects, and changes the document only where it differs from them.
// So a refresh keeps the scroll, the focus and selected text. No string is ever parsed as markup.

const SVG = "http://www.w3.org/2000/svg";
const INVISIBLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;
const described = new WeakMap();

/** Returns an element's description. Children may be nested in lists, and empty ones are left out. */
export function h(tag, attributes, ...children) {
  return { tag, attributes: attributes ?? {}, children: flatten(children) };
}

/** Spells out characters that could hide or reorder a name. */
export function printable(text) {
  return String(text).replace(INVISIBLE, (each) => `\\u${each.codePointAt(0).toString(16).padStart(4, "0")}`);
}

/** Makes the children of `parent` match the descriptions. Those with a `key` keep their elements. */
export function patch(parent, children) {
  const wanted = flatten(children);
  const spare = Map.groupBy(parent.childNodes, (node) => identity(described.get(node)));
  const nodes = wanted.map((each) => spare.get(identity(each))?.shift() ?? create(parent, each));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  nodes.forEach((node, index) => {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    update(node, wanted[index]);
  });
}

/** Runs `change`, and gives the focus back to an element that lost it by being moved. */
export function keepingFocus(change) {
  const focused = document.activeElement;
  change();
  if (focused?.isConnected && document.activeElement !== focused) focused.focus({ preventScroll: true });
}

function flatten(children) {
  return [children]
    .flat(Infinity)
    .filter((each) => each != null && each !== false && each !== "")
    .map((each) => (typeof each === "object" ? each : printable(each)));
}

function identity(description) {
  if (description === undefined) return "foreign";
  return typeof description === "string" ? "text" : `${description.tag} ${description.attributes.key ?? ""}`;
}

function create(parent, description) {
  if (typeof description === "string") return document.createTextNode("");
  const isSvg = description.tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, description.tag) : document.createElement(description.tag);
}

function update(node, description) {
  const before = described.get(node);
  described.set(node, description);
  if (typeof description === "string") {
    if (before !== description) node.data = description;
    return;
  }
  const { key, value, ...attributes } = description.attributes;
  for (const name of new Set([...Object.keys(before?.attributes ?? {}), ...Object.keys(attributes)])) {
    if (name !== "key" && name !== "value" && before?.attributes[name] !== attributes[name]) {
      setAttribute(node, name, attributes[name]);
    }
  }
  patch(node, description.children);
  // A field keeps what is being typed into it.
  const isBeingEdited = node === document.activeElement && description.tag === "input";
  if (value !== undefined && !isBeingEdited && node.getAttribute("value") + node.value !== value + value) {
    node.setAttribute("value", value);
    node.value = value;
  }
}

function setAttribute(node, name, value) {
  if (name.startsWith("on")) node[name] = value ?? null;
  else if (value == null || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? "" : value);
}
