// The side of the page: every stream against every source, and the sources' delays.

import { byId, colour, html, keyed, linkTo, named, rebuild, set, write } from "./dom.js";
import { STATES, alarmOf, counted, duration } from "./words.js";

let lines = new Map();

function newLine(name) {
  const link = set(html("a", "", named(name)), { href: linkTo(name) });
  const line = html("tr", "", set(html("th", "", link), { scope: "row" }));
  line.addEventListener("click", () => (location.hash = linkTo(name)));
  return line;
}

function fill(line, { states, weights, quiet }, sources) {
  const count = quiet ? 1 : states.length;
  while (line.cells.length > count + 1) line.deleteCell(-1);
  while (line.cells.length < count + 1) line.insertCell().append(html("span"));
  for (let source = 0; source < count; source++) {
    const cell = line.cells[source + 1];
    const state = quiet ? "quiet" : states[source];
    const alarm = state === "low" && alarmOf(sources[source]);
    const text = quiet ? `no frame for ${duration(quiet)}` : STATES[state];
    cell.colSpan = quiet ? sources.length : 1;
    cell.className = state;
    write(cell.firstChild, text || alarm || weights[source].toFixed(2));
  }
}

export function showStreams({ rows, sources, found, streams }, chosen) {
  const table = byId("streams");
  const heading = (...parts) => set(html("th", "", ...parts), { scope: "col" });
  rebuild(table.tHead.rows[0], sources.map((source) => source.name), () => [
    heading("stream"),
    ...sources.map((source, at) => heading(keyed(source.name, at))),
  ]);
  document.body.style.setProperty("--sources", sources.length);
  const body = table.tBodies[0];
  const before = lines;
  lines = new Map(rows.map(({ name }) => [name, before.get(name) ?? newLine(name)]));
  for (const [name, line] of before) if (!lines.has(name)) line.remove();
  rows.forEach((row, at) => {
    const line = lines.get(row.name);
    fill(line, row, sources);
    line.classList.toggle("chosen", row.name === chosen);
    if (body.rows[at] !== line) body.insertBefore(line, body.rows[at] ?? null);
  });
  const all = `${counted(streams, "stream")} on this replica`;
  const matching = found < streams ? `${found.toLocaleString("en")} of ${all}` : all;
  const order = rows.length < found ? `; the worst ${rows.length} are listed` : ", worst first";
  write(byId("listed"), `${matching}${order}.`);
}

export function showDelays({ sources, timeout }) {
  const list = byId("delays");
  rebuild(list, sources.map((source) => source.name), () =>
    sources.map(({ name }, at) =>
      html("div", colour(at), keyed(name, at), html("span", "bar", html("i")), html("output")),
    ),
  );
  sources.forEach(({ delay, late }, at) => {
    const line = list.children[at];
    line.classList.toggle("late", late);
    line.querySelector("i").style.width = `${Math.min(100, (100 * delay) / timeout || 0)}%`;
    write(line.lastChild, delay === null ? "–" : duration(delay));
  });
  const limit = timeout ? ` A full bar is the timeout, ${duration(timeout)}.` : "";
  write(byId("timeout"), `After a frame's first record, on all streams.${limit}`);
}
