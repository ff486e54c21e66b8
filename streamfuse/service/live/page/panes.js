// The chosen stream: a pane for the fusion, and one for each source over the fusion's shadow.

import { byId, colour, html, keyed, set, svg, write } from "./dom.js";
import { Strengths, WIDTH, placed, shapes } from "./drawing.js";
import { Extent } from "./extent.js";
import { VIEW_BOX, pathsOf } from "./history.js";
import { ALARMS, STATES, alarmOf, counted, duration } from "./words.js";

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
  boxes = svg("g", { class: "boxes" });
  plane = svg("rect", { class: "plane", width: WIDTH });
  picture = svg("svg", { class: "picture", role: "img" }, this.plane, this.behind, this.boxes);

  constructor(classes, title, ...foot) {
    set(this.picture, { "aria-label": `Boxes: ${title.textContent}` });
    const head = html("figcaption", "", title, this.badge, this.facts);
    const view = html("div", "view", this.picture, this.veil);
    this.element = html("figure", classes, head, view, html("div", "foot", ...foot));
  }

  /** Returns what it drew, and a count in words. */
  draw(layer, view, floor, labels = layer.labels) {
    const [places, strengths] = [placed(layer.boxes, view), this.strengths.of(layer.scores)];
    set(this.picture, { viewBox: `0 0 ${WIDTH} ${WIDTH / view.shape}` });
    set(this.plane, { height: WIDTH / view.shape });
    this.boxes.replaceChildren(...shapes(places, strengths, floor, labels));
    const outside = places.filter((place) => !place).length;
    const count = [
      places.length < layer.count ? `best ${places.length} of ` : "",
      floor ? counted(layer.count, "point") : counted(layer.count, "box", "boxes"),
      outside ? `, ${outside} outside` : "",
    ].join("");
    return { places, strengths, count };
  }
}

class SourcePane extends Pane {
  #held = null;
  #delay = null;

  constructor(name, number) {
    const strip = svg("svg", { class: "strip", viewBox: VIEW_BOX, preserveAspectRatio: "none" });
    const weight = html("output");
    super(colour(number), keyed(name, number), strip, html("span", "weight", "weight", weight));
    Object.assign(this, { number, strip, weight });
  }

  showBoxes({ sources, complete, floor }, view, fused) {
    const layer = sources[this.number];
    // A complete frame lacks only sources that were not due, as between those of a stride.
    const between = complete && !(this.element.dataset.state in VEILS);
    this.#held = layer ?? (between ? this.#held : null);
    const { count } = this.draw(this.#held ?? EMPTY, view, floor);
    this.behind.replaceChildren(...shapes(fused.places, fused.strengths, floor));
    if (layer && layer.delay !== null) {
      this.#delay = 0.8 * (this.#delay ?? layer.delay) + 0.2 * layer.delay;
    }
    const delay = this.#delay === null ? "" : ` · +${duration(this.#delay / 1000)}`;
    write(this.facts, this.#held ? count + delay : "");
  }

  showState({ name, states, weights }, source) {
    const state = states[this.number];
    const alarm = state === "low" && alarmOf(source);
    set(this.element, { "data-state": state });
    write(this.badge, state === "low" ? alarm || "low weight" : (STATES[state] ?? ""));
    const absence = this.#held ? "" : (VEILS[state] ?? "");
    write(this.veil, alarm ? `Left out: ${ALARMS[alarm]}` : absence);
    write(this.weight, state in VEILS ? "–" : weights[this.number].toFixed(2));
    const paths = Object.entries(pathsOf(name, this.number));
    this.strip.replaceChildren(...paths.map(([kind, d]) => svg("path", { class: kind, d })));
  }
}

export class Panes {
  #extent = new Extent();
  #where = "waiting for a frame";

  constructor(stream, sources) {
    const key = html(
      "p",
      "note",
      "In a source's pane, grey is the fused result, and the strip is its weight over the last " +
        "minute. Fainter boxes score less.",
    );
    this.stream = stream;
    this.fused = new Pane("fused", html("b", "", "Fused"), key);
    this.panes = sources.map(({ name }, number) => new SourcePane(name, number));
    byId("panes").replaceChildren(...[this.fused, ...this.panes].map((pane) => pane.element));
    write(byId("name"), stream);
    write(byId("frame"), this.#where);
  }

  show({ row, picture }, sources) {
    if (picture) {
      const view = this.#extent.of(picture);
      const { fused, floor } = picture;
      const labels = fused.labels.map((label, at) => `${label} ${fused.scores[at].toFixed(2)}`);
      const drawn = this.fused.draw(fused, view, floor, labels);
      write(this.fused.facts, drawn.count);
      for (const pane of this.panes) pane.showBoxes(picture, view, drawn);
      this.#where = `frame ${picture.frame} · ${view.units}`;
    }
    if (row) this.panes.forEach((pane, number) => pane.showState(row, sources[number]));
    const quiet = row?.quiet ? `no frame for ${duration(row.quiet)}` : "";
    byId("panes").classList.toggle("old", Boolean(quiet) || !row);
    write(byId("frame"), row ? quiet || this.#where : "no frame of it on this replica so far");
  }
}
