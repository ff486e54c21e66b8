// Where each track has lately been. The browser keeps it, so the service need not.

// In pictures: how long a trail is, and how long it outlasts its track.
const LENGTH = 45;
const PATIENCE = 10;

export class Trails {
  #byId = new Map();
  #count = 0;
  #last = {};

  /** The trails of the picture's tracks, each a list of centres. */
  of({ epoch, frame, fused: { ids, boxes } }) {
    if (epoch !== this.#last.epoch) this.#byId.clear();
    if (epoch !== this.#last.epoch || frame !== this.#last.frame) this.#extend(ids, boxes);
    this.#last = { epoch, frame };
    return ids.flatMap((id) => (this.#byId.has(id) ? [this.#byId.get(id).points] : []));
  }

  #extend(ids, boxes) {
    const seen = ++this.#count;
    boxes.forEach(([x1, y1, x2, y2], at) => {
      if (ids[at] < 0) return;
      const before = this.#byId.get(ids[at])?.points.slice(1 - LENGTH) ?? [];
      this.#byId.set(ids[at], { seen, points: [...before, [(x1 + x2) / 2, (y1 + y2) / 2]] });
    });
    for (const [id, trail] of this.#byId) if (trail.seen < seen - PATIENCE) this.#byId.delete(id);
  }
}
