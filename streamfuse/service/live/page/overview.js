// The side of the page: every stream against every source, and the sources' rates and delays.

import { byId, colour, html, keyed, linkTo, named, rebuild, set, write } from "./dom.js";
import { counted, duration, rateOf, silenceOf, stateOf } from "./words.js";

// A longer name gets a line of its own, above its cells, as do all beside more sources.
const SHORT_NAME = 12;
const FEW_SOURCES = 3;

let lines = new Map();

function newLine(name) {
  const link = set(html("a", "", named(name)), { href: linkTo(name) });
  const line = html("tr", "", set(html("th", "", link), { scope: "row" }));
  line.addEventListener("click", () => (location.hash = linkTo(name)));
  return line;
}

/** The class and the text of each cell. */
function cellsOf(row) {
  if (row.quiet) return [[row.stopped || row.stuck ? "whole stopped" : "whole", silenceOf(row)]];
  if (!row.states.length) return [["whole", "waiting for its next frame"]];
  return row.states.map((state, at) => [state, stateOf(row, at) || row.weights[at].toFixed(2)]);
}

function fill(line, cells) {
  while (line.cells.length > cells.length + 1) line.deleteCell(-1);
  while (line.cells.length < cells.length + 1) line.insertCell().append(html("span"));
  cells.forEach(([classes, text], at) => {
    line.cells[at + 1].className = classes;
    write(line.cells[at + 1].firstChild, text);
  });
}

export function showStreams({ rows, sources, found, streams }, chosen) {
  const table = byId("streams");
  const heading = (...parts) => set(html("th", "", ...parts), { scope: "col" });
  rebuild(table.tHead.rows[0], sources.map((source) => source.name), () => [
    heading("stream"),
    ...sources.map((source, at) => heading(keyed(source.name, at))),
  ]);
  document.body.style.setProperty("--sources", sources.length || FEW_SOURCES);
  if (sources.length > FEW_SOURCES || rows.some(({ name }) => name.length > SHORT_NAME)) {
    table.classList.add("stacked");
  }
  const body = table.tBodies[0];
  const before = lines;
  lines = new Map(rows.map(({ name }) => [name, before.get(name) ?? newLine(name)]));
  for (const [name, line] of before) if (!lines.has(name)) line.remove();
  rows.forEach((row, at) => {
    const line = lines.get(row.name);
    fill(line, cellsOf(row));
    line.classList.toggle("chosen", row.name === chosen);
    if (body.rows[at] !== line) body.insertBefore(line, body.rows[at] ?? null);
  });
  const all = `${counted(streams, "stream")} on this replica`;
  const matching = found < streams ? `${found.toLocaleString("en")} of ${all}` : all;
  const order = rows.length < found ? `; the worst ${rows.length} are listed` : ", worst first";
  write(byId("listed"), streams && !found ? `No match among ${all}.` : `${matching}${order}.`);
}

export function showDelays({ sources, timeout }) {
  const list = byId("delays");
  rebuild(list, sources.map((source) => source.name), () =>
    sources.map(({ name }, at) => {
      const parts = [html("span", "rate"), html("span", "bar", html("i")), html("output")];
      return html("div", colour(at), keyed(name, at), ...parts);
    }),
  );
  sources.forEach(({ rate, delay, late }, at) => {
    const line = list.children[at];
    line.classList.toggle("late", late);
    line.querySelector("i").style.width = `${Math.min(100, (100 * delay) / timeout || 0)}%`;
    write(line.querySelector(".rate"), rate === null ? "–" : rateOf(rate));
    write(line.lastChild, delay === null ? "–" : duration(delay));
  });
  const limit = timeout ? ` A full bar is the timeout, ${duration(timeout)}.` : "";
  write(byId("timeout"), `Over all streams. A delay runs from a frame's first record.${limit}`);
}
