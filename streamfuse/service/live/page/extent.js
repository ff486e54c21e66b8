// Which part of the plane to show. All panes share it, so that their boxes compare.

import { now } from "./history.js";

// Where frames state no size, the view holds the boxes of so many seconds.
const MEMORY = 30;
// A box so many times farther out than the median would shrink the others to dots.
const WILD = 100;
// Boxes that all end below this are fractions of the image.
const FRACTIONS = 2;
const PLANES = {
  image: "no size stated",
  floor: "floor",
  world: "from above, x to the right and y up",
};

const reach = (box) => Math.max(...box.map(Math.abs));
const union = (a, b) => a.map((side, at) => (at < 2 ? Math.min : Math.max)(side, b[at]));

export class Extent {
  #bySecond = new Map();

  /** The corners to show, the shape to show them in, their plane, and a note on the units. */
  of({ size, plane, fused, sources }) {
    const seen = this.#bounds([fused, ...sources].flatMap((layer) => layer?.boxes ?? []));
    const shape = size ? size[0] / size[1] : 16 / 9;
    const view = (corners, units) => ({ corners, shape, plane, units });
    const inImage = plane === "image";
    if (inImage && seen && reach(seen) < FRACTIONS) return view([0, 0, 1, 1], "coordinates 0 to 1");
    if (size) return view([0, 0, ...size], size.join(" × "));
    const bounds = seen ?? [0, 0, 16, 9];
    const [left, top, right, bottom] = inImage ? union(bounds, [0, 0, 0, 0]) : bounds;
    // In steps, or the view would creep with every box that touches its edge.
    const step = 2 ** Math.floor(Math.log2(Math.max(right - left, bottom - top) / 8));
    const down = (side) => step * Math.floor(side / step);
    const [x1, y1, x2, y2] = [down(left), down(top), -down(-right), -down(-bottom)];
    const width = Math.max(x2 - x1, (y2 - y1) * shape);
    const height = width / shape;
    const [x, y] = inImage ? [x1, y1] : [(x1 + x2 - width) / 2, (y1 + y2 - height) / 2];
    const across = `${Number(width.toPrecision(3))} units across`;
    return view([x, y, x + width, y + height], `${PLANES[plane]}, ${across}`);
  }

  #bounds(boxes) {
    const second = Math.floor(now());
    const median = boxes.map(reach).sort((a, b) => a - b)[(boxes.length - 1) >> 1];
    const tame = boxes.filter((box) => reach(box) <= WILD * median);
    const known = this.#bySecond;
    if (tame.length) {
      known.set(second, tame.reduce(union, known.get(second) ?? tame[0]));
      for (const old of known.keys()) if (old < second - MEMORY) known.delete(old);
    }
    return known.size ? [...known.values()].reduce(union) : null;
  }
}
