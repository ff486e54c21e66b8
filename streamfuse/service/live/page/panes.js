// The chosen stream: a pane for the fusion, and one for each source over the fusion's shadow.

import { byId, colour, html, keyed, named, rebuild, set, svg, write } from "./dom.js";
import { Strengths, WIDTH, axes, captions, lines, region, shapes, within } from "./drawing.js";
import { Extent } from "./extent.js";
import { VIEW_BOX, pathsOf } from "./history.js";
import { Trails } from "./trails.js";
import { ALARMS, counted, duration, learnedOf, rateOf, stateOf } from "./words.js";

const EMPTY = { count: 0, boxes: [], scores: [], labels: [] };
const VEILS = {
  missing: "No records in time",
  muted: "Muted in the settings",
  uncovered: "Sends nothing for this stream",
};

class Pane {
  strengths = new Strengths();
  badge = html("span", "badge");
  facts = html("span", "facts");
  veil = html("p", "veil");
  behind = svg("g", { class: "behind" });
  marks = svg("g", { class: "marks" });
  boxes = svg("g", { class: "boxes" });
  plane = svg("rect", { class: "plane", width: WIDTH });
  picture = svg("svg", { class: "picture", role: "img" });

  constructor(classes, title, ...foot) {
    set(this.picture, { "aria-label": `Boxes: ${title.textContent}` });
    this.picture.append(this.plane, this.behind, this.marks, this.boxes);
    const head = html("figcaption", "", title, this.badge, this.facts);
    const view = html("div", "view", this.picture, this.veil);
    this.element = html("figure", classes, head, view, html("div", "below", ...foot));
  }

  /** Returns each box's strength, and a count in words. */
  draw(layer, view, labels) {
    const strengths = this.strengths.of(layer.scores);
    set(this.picture, { viewBox: `0 0 ${WIDTH} ${WIDTH / view.shape}` });
    set(this.plane, { height: WIDTH / view.shape });
    const texts = captions(layer, view, strengths, labels);
    this.boxes.replaceChildren(...shapes(layer, view, strengths), ...texts);
    const outside = layer.boxes.filter((box) => !within(box, view)).length;
    const count = [
      layer.boxes.length < layer.count ? `best ${layer.boxes.length} of ` : "",
      view.plane === "floor" ? counted(layer.count, "point") : counted(layer.count, "box", "boxes"),
      outside ? `, ${outside} outside` : "",
    ].join("");
    return { strengths, count };
  }
}

const nameOf = ({ labels, ids, scores }, at) =>
  `${labels[at]} ${ids[at] < 0 ? scores[at].toFixed(2) : `#${ids[at]}`}`;

class FusedPane extends Pane {
  #trails = new Trails();

  constructor() {
    const attributes = set(html("ul", "attributes"), { hidden: "" });
    super("fused", html("b", "", "Fused"), attributes);
    this.attributes = attributes;
  }

  /** Returns each box's strength. */
  showBoxes(picture, view) {
    const { fused } = picture;
    const names = fused.labels.map((_, at) => nameOf(fused, at));
    const { strengths, count } = this.draw(fused, view, names);
    const points = fused.details.flatMap((each) => each.keypoints).map((point) => [point, point]);
    const rings = fused.details.flatMap((each) => each.polygons).map((ring) => [...ring, ring[0]]);
    this.marks.replaceChildren(
      ...axes(view),
      ...lines("trail", this.#trails.of(picture), view),
      ...lines("mask", rings, view),
      ...lines("keypoint", points, view),
    );
    write(this.facts, count);
    this.#showAttributes(fused);
    return strengths;
  }

  /** By id, since the order of the scores changes with every frame. */
  #showAttributes(fused) {
    const listed = fused.details
      .filter(({ attributes }) => attributes.length)
      .sort((a, b) => fused.ids[a.box] - fused.ids[b.box])
      .map(({ box, attributes }) => [nameOf(fused, box), attributes]);
    const pair = ([name, text]) => html("span", "", named(name), ": ", html("b", "", named(text)));
    if (listed.length) this.attributes.hidden = false;
    rebuild(this.attributes, listed, () =>
      listed.map(([name, attributes]) => html("li", "", named(name), ...attributes.map(pair))),
    );
  }
}

class SourcePane extends Pane {
  #shown = null;
  #delay = null;

  constructor(name, number) {
    const strip = svg("svg", { class: "strip", viewBox: VIEW_BOX, preserveAspectRatio: "none" });
    const [weight, learned] = [html("output"), html("p", "note learned")];
    const foot = html("div", "foot", strip, html("span", "weight", "weight", weight));
    super(colour(number), keyed(name, number), foot, learned);
    Object.assign(this, { number, strip, weight, learned });
  }

  showBoxes({ sources, complete, fused }, view, fusedStrengths, profile) {
    const layer = sources[this.number];
    // A complete frame lacks only sources that were not due, as between those of a stride.
    const between = complete && !(this.element.dataset.state in VEILS) && this.#shown;
    this.#shown = layer ?? (between ? { ...this.#shown, held: true } : null);
    const shown = this.#shown ?? EMPTY;
    const { count } = this.draw(shown, view, shown.labels);
    this.behind.replaceChildren(...shapes(fused, view, fusedStrengths));
    this.marks.replaceChildren(...axes(view));
    if (profile?.region) this.marks.append(region(profile.region, view));
    if (layer && layer.delay !== null) {
      this.#delay = 0.8 * (this.#delay ?? layer.delay) + 0.2 * layer.delay;
    }
    const delay = profile?.delay ?? (this.#delay === null ? null : this.#delay / 1000);
    const rate = profile?.rate && rateOf(profile.rate);
    const facts = [count, rate, delay !== null && `+${duration(delay)}`];
    write(this.facts, this.#shown ? facts.filter(Boolean).join(" · ") : "");
  }

  showState(row, profile) {
    const [state, alarm] = [row.states[this.number], ALARMS[row.alarms[this.number]]];
    set(this.element, { "data-state": state });
    write(this.badge, stateOf(row, this.number) || (state === "low" ? "low weight" : ""));
    const absence = this.#shown ? "" : (VEILS[state] ?? "");
    write(this.veil, state === "low" && alarm ? `Left out: it ${alarm[1]}` : absence);
    write(this.weight, state in VEILS ? "–" : row.weights[this.number].toFixed(2));
    write(this.learned, profile ? learnedOf(profile, state === "low") : "");
    const paths = Object.entries(pathsOf(row.name, this.number));
    this.strip.replaceChildren(...paths.map(([kind, d]) => svg("path", { class: kind, d })));
  }
}

export class Panes {
  #extent = new Extent();
  #where = "waiting for a frame";
  hasPicture = false;
  row = null;

  constructor(stream, sources) {
    this.stream = stream;
    this.fused = new FusedPane();
    this.panes = sources.map(({ name }, number) => new SourcePane(name, number));
    byId("panes").replaceChildren(...[this.fused, ...this.panes].map((pane) => pane.element));
    byId("name").replaceChildren(named(stream));
    write(byId("frame"), this.#where);
  }

  show({ row, picture, profiles }) {
    this.row = row;
    if (picture) {
      const view = this.#extent.of(picture);
      const strengths = this.fused.showBoxes(picture, view);
      this.panes.forEach((pane, at) => pane.showBoxes(picture, view, strengths, profiles?.[at]));
      this.#where = `frame ${picture.frame} · ${view.units}`;
      this.hasPicture = true;
    }
    if (row?.states.length) this.panes.forEach((pane, at) => pane.showState(row, profiles?.[at]));
    write(byId("frame"), row ? this.#where : "not on this replica");
  }
}
