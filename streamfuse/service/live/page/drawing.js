// Boxes as SVG shapes, in a picture that is WIDTH wide.

import { set, svg } from "./dom.js";

export const WIDTH = 480;
const MOST_LABELS = 20;
const DOT = 5;

/** Sources score on any scale, so a box is as strong as its place in the range of late. */
export class Strengths {
  #low = Infinity;
  #high = -Infinity;

  of(scores) {
    if (!scores.length) return [];
    const follow = (was, now, pick) => (isFinite(was) ? pick(now, was + (now - was) / 50) : now);
    this.#low = follow(this.#low, scores.at(-1), Math.min);
    this.#high = follow(this.#high, scores[0], Math.max);
    // Scores that can be probabilities are taken from 0, or the least of two sure boxes would fade.
    const low = this.#high <= 1 ? Math.min(0, this.#low) : this.#low;
    return scores.map((score) => (this.#high > low ? (score - low) / (this.#high - low) : 1));
  }
}

/** A point in the picture's units. In the world, y is up. */
function placed([x, y], { corners: [left, top, right, bottom], shape, plane }) {
  const near = (value) => Math.max(-1e4, Math.min(1e4, value));
  const down = (plane === "world" ? bottom - y : y - top) / (bottom - top);
  return [near((WIDTH * (x - left)) / (right - left)), near((WIDTH / shape) * down)];
}

function rectangle([left, top, right, bottom], view) {
  const [[x1, y1], [x2, y2]] = [placed([left, top], view), placed([right, bottom], view)];
  const [width, height] = [Math.max(x2 - x1, 1), Math.max(Math.abs(y2 - y1), 1)];
  return { x: x1, y: Math.min(y1, y2), width, height };
}

const middle = ([x1, y1], [x2, y2]) => [(x1 + x2) / 2, (y1 + y2) / 2];
const path = (points, view) => points.map((point) => placed(point, view).join()).join(" ");

export const within = ([x1, y1, x2, y2], { corners: [left, top, right, bottom] }) =>
  x2 >= left && y2 >= top && x1 <= right && y1 <= bottom;

export const region = (box, view) => svg("rect", { class: "region", ...rectangle(box, view) });

export const lines = (kind, listed, view) =>
  listed.map((points) => svg("polyline", { class: kind, points: path(points, view) }));

export function axes(view) {
  const [left, top, right, bottom] = view.corners;
  const through = [[[left, 0], [right, 0]], [[0, top], [0, bottom]]];
  return view.plane === "world" ? lines("axis", through, view) : [];
}

function shape(box, outline, view) {
  if (view.plane === "floor") {
    const [cx, cy] = placed(middle(box.slice(0, 2), box.slice(2)), view);
    return svg("circle", { cx, cy, r: DOT });
  }
  if (!outline) return svg("rect", rectangle(box, view));
  const [a, b, c, d] = outline;
  // A heading is a stroke from the middle of the front to the centre.
  const heading = view.plane === "world" ? [middle(b, c), middle(a, c), middle(b, c)] : [];
  return svg("polygon", { points: path([a, b, ...heading, c, d], view) });
}

export function shapes({ boxes, outlines, carried, held }, view, strengths) {
  return boxes.flatMap((box, at) => {
    if (!within(box, view)) return [];
    const opacity = (0.12 + 0.88 * strengths[at]).toFixed(2);
    const drawn = set(shape(box, outlines?.[at], view), { opacity });
    drawn.classList.toggle("carried", Boolean(held || carried?.[at]));
    return drawn;
  });
}

/** The labels of tracks and sure boxes, as far as they fit beside each other. */
export function captions({ boxes, ids }, view, strengths, labels) {
  const taken = [];
  boxes.forEach((box, at) => {
    const sure = strengths[at] >= 0.5 || ids?.[at] >= 0;
    if (!sure || !within(box, view) || taken.length >= MOST_LABELS) return;
    const { x: left, y: top, width, height } = rectangle(box, view);
    const beside = [left + width / 2 + DOT + 3, top + height / 2 + 3];
    const [start, y] = view.plane === "floor" ? beside : [left, Math.max(top - 3, 10)];
    const length = 6.8 * labels[at].length;
    const x = Math.max(2, Math.min(start, WIDTH - length));
    const end = x + length;
    if (taken.some((other) => x < other.end && other.x < end && Math.abs(y - other.y) < 11)) return;
    taken.push({ x, y, end, label: labels[at] });
  });
  return taken.map(({ x, y, label }) => svg("text", { x, y }, label));
}
