// Boxes as SVG shapes, in a picture that is WIDTH wide.

import { svg } from "./dom.js";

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

/** Each box in the picture's units, or null if it lies outside. */
export function placed(boxes, { corners: [left, top, right, bottom], shape }) {
  const x = (value) => (WIDTH * (value - left)) / (right - left);
  const y = (value) => ((WIDTH / shape) * (value - top)) / (bottom - top);
  const near = (value) => Math.max(-1e4, Math.min(1e4, value));
  return boxes.map(([x1, y1, x2, y2]) =>
    x2 < left || y2 < top || x1 > right || y1 > bottom
      ? null
      : [x(x1), y(y1), x(x2), y(y2)].map(near),
  );
}

export function shapes(places, strengths, floor, labels = []) {
  const drawn = [];
  const texts = [];
  const taken = [];
  places.forEach((place, at) => {
    if (!place) return;
    const [x1, y1, x2, y2] = place;
    const opacity = (0.12 + 0.88 * strengths[at]).toFixed(2);
    const [cx, cy] = [(x1 + x2) / 2, (y1 + y2) / 2];
    const [width, height] = [Math.max(x2 - x1, 1), Math.max(y2 - y1, 1)];
    const box = { x: x1, y: y1, width, height, opacity };
    drawn.push(floor ? svg("circle", { cx, cy, r: DOT, opacity }) : svg("rect", box));
    if (at >= labels.length || strengths[at] < 0.5 || texts.length >= MOST_LABELS) return;
    const [left, y] = floor ? [cx + DOT + 3, cy + 3] : [x1, Math.max(y1 - 3, 10)];
    const length = 6.2 * labels[at].length;
    const x = Math.max(2, Math.min(left, WIDTH - length));
    const end = x + length;
    if (taken.some((other) => x < other.end && other.x < end && Math.abs(y - other.y) < 11)) return;
    taken.push({ x, y, end });
    texts.push(svg("text", { x, y }, labels[at]));
  });
  return [...drawn, ...texts];
}
