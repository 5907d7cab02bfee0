// Draws sizes as rectangles with those areas, as nearly square as they can be.

import { h } from "./dom.js";

const WIDTH = 1000; // the layout's units; the picture is stretched to its place on the page
const HEIGHT = 230;

/** Draws tiles, largest first. Each has a `key`, a `size` above 0, a `style`, `lines` of text and perhaps an `href`. */
export function treemap(label, tiles) {
  const total = tiles.reduce((sum, tile) => sum + tile.size, 0);
  const boxes = layOut(tiles.map((tile) => (tile.size / total) * WIDTH * HEIGHT));
  return h(
    "svg",
    { class: "treemap", role: "group", "aria-label": label },
    tiles.map(({ key, style, lines, href }, index) => {
      const { x, y, width, height } = boxes[index];
      const [across, down] = [WIDTH, HEIGHT].map((whole) => (part) => `${(part / whole) * 100}%`);
      // The table below has the same links for the keyboard.
      return h(
        href ? "a" : "g",
        { key, href, class: style, tabindex: href && -1 },
        h("title", null, lines.join(", ")),
        h(
          "svg",
          { x: across(x), y: down(y), width: across(width), height: down(height) },
          h("rect", { width: "100%", height: "100%" }),
          width > 45 &&
            lines
              .slice(0, Math.floor((height - 4) / 16))
              .map((text, row) => h("text", { x: 6, y: 16 * (row + 1) }, text)),
        ),
      );
    }),
  );
}

/** Fills the space in strips along its shorter side. A strip takes tiles for as long as that makes them squarer. */
function layOut(areas) {
  const boxes = [];
  const space = { x: 0, y: 0, width: WIDTH, height: HEIGHT };
  while (boxes.length < areas.length) {
    const [position, side, other, depth] =
      space.width >= space.height ? ["y", "height", "x", "width"] : ["x", "width", "y", "height"];
    const rest = areas.slice(boxes.length);
    const thickness = (count) => rest.slice(0, count).reduce((sum, area) => sum + area) / space[side];
    const oblongness = (count) =>
      Math.max(rest[0] / thickness(count) ** 2, thickness(count) ** 2 / rest[count - 1]);
    let count = 1;
    while (count < rest.length && oblongness(count + 1) <= oblongness(count)) count += 1;
    const strip = thickness(count);
    let offset = space[position];
    for (const area of rest.slice(0, count)) {
      boxes.push({ [position]: offset, [side]: area / strip, [other]: space[other], [depth]: strip });
      offset += area / strip;
    }
    space[other] += strip;
    space[depth] = Math.max(space[depth] - strip, 1e-9);
  }
  return boxes;
}
