// A table that sorts by any column. Its order, and whether all rows are shown, are kept in the address.

import { adjust, current } from "./address.js";
import { h } from "./dom.js";
import { countOf } from "./format.js";

const FIRST_ROWS = 250;
const collator = new Intl.Collator("en", { numeric: true });

/**
 * Draws `rows`. A column has a `name`, a `title`, and the `value` that it sorts by. It may have `format` for that
 * value or `show` for the row, and be marked `isText` or `wraps`. `sort` is a column's name, after a minus to descend.
 */
export function table(name, allColumns, rows, { key, sort, firstRows = FIRST_ROWS, footer }) {
  const columns = allColumns.filter(Boolean);
  const { settings } = current();
  const columnOf = (order) => columns.find((each) => each.name === order?.replace(/^-/, ""));
  const order = columnOf(settings[`${name}.sort`]) ? settings[`${name}.sort`] : sort;
  const sorted = order ? sortedBy(rows, columnOf(order), order.startsWith("-"), key) : rows;
  const showsAll = Boolean(settings[`${name}.all`]);
  const line = (row) =>
    h(
      "tr",
      { key: key(row) },
      columns.map((column) => cell(column, row)),
    );
  return [
    h(
      "div",
      { key: name, class: "scroller" },
      h(
        "table",
        { class: name },
        h(
          "thead",
          null,
          h(
            "tr",
            null,
            columns.map((column) => heading(name, column, order)),
          ),
        ),
        h("tbody", null, (showsAll ? sorted : sorted.slice(0, firstRows)).map(line)),
        footer && h("tfoot", null, line(footer)),
      ),
    ),
    rows.length > firstRows &&
      h(
        "button",
        { class: "more", onclick: () => adjust({ [`${name}.all`]: showsAll ? null : 1 }) },
        showsAll ? "Show fewer" : `Show all ${countOf(rows.length, "row")}`,
      ),
  ];
}

/** Sorts with unknown values last, and equal ones by their keys, so that a refresh doesn't shuffle them. */
function sortedBy(rows, column, descends, key) {
  const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b) * (descends ? -1 : 1);
  return rows.toSorted((first, second) => {
    const [a, b] = [column.value(first), column.value(second)];
    return (
      (a == null || b == null ? (a == null) - (b == null) : compare(a, b)) ||
      collator.compare(key(first), key(second))
    );
  });
}

function heading(name, column, order) {
  const [up, down] = [column.name, `-${column.name}`];
  const next = order === up ? down : order === down || column.isText ? up : down;
  const direction = { [up]: "ascending", [down]: "descending" }[order];
  return h(
    "th",
    { key: column.name, scope: "col", class: column.isText ? "text" : null, "aria-sort": direction },
    h("button", { onclick: () => adjust({ [`${name}.sort`]: next }) }, column.title),
  );
}

function cell(column, row) {
  const content = column.show ? column.show(row) : (column.format ?? String)(column.value(row));
  return h(
    "td",
    { key: column.name, class: column.wraps ? "text wraps" : column.isText ? "text" : null },
    content,
  );
}
