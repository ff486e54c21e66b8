// Asks the service while the page is in view, and decides which stream is shown.

import { byId, write } from "./dom.js";
import { forgetOld, remember } from "./history.js";
import { showDelays, showStreams } from "./overview.js";
import { Panes } from "./panes.js";
import { showOutage, showVerdicts } from "./verdicts.js";

const OVERVIEW_MS = 500;
const FRAME_MS = 66;
const RETRY_MS = 1000;
const PATIENCE_MS = 5000;

let overview = null;
let panes = null;
let paused = false;

const picked = () => new URLSearchParams(location.hash.slice(1)).get("stream");
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** The answer, or null if there is none. */
async function ask(path, query) {
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const response = await fetch(`live/${path}?${new URLSearchParams(query)}`, { signal });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

/** Stays with a stream for as long as it is among the worst, so that the view does not jump. */
function worst() {
  const gravity = ({ states, quiet }) =>
    quiet ? -1 : states.includes("low") ? 2 : Number(states.includes("missing"));
  const shown = overview.rows.find((row) => row.name === panes?.stream);
  if (paused) return panes?.stream;
  const graver = (best, row) => (!best || gravity(row) > gravity(best) ? row : best);
  return overview.rows.reduce(graver, shown)?.name ?? panes?.stream;
}

function pause(wanted) {
  paused = wanted;
  write(byId("pause"), paused ? "Resume" : "Pause");
}

function choose() {
  if (!overview) return;
  const stream = picked() ?? worst();
  if (stream !== undefined && stream !== panes?.stream && overview.sources.length) {
    panes = new Panes(stream, overview.sources);
    pause(false);
  }
  byId("stream").hidden = !panes;
  byId("follow").hidden = picked() === null;
  showStreams(overview, stream);
}

/** The model and method can go by stream, so those of the stream in view are shown. */
function showAbout({ method, model }) {
  write(byId("about"), [method, model ? `model ${model}` : "no model"].join(" · "));
}

async function updateOverview() {
  const answer = await ask("streams", { find: byId("find").value });
  document.body.classList.toggle("cut-off", !answer);
  if (!answer) return showOutage();
  // The service may have been restarted with other sources.
  const names = (each) => JSON.stringify(each?.sources.map((source) => source.name));
  if (names(answer) !== names(overview)) panes = null;
  overview = answer;
  overview.rows.forEach(remember);
  forgetOld();
  if (!panes) showAbout(overview.about);
  showVerdicts(overview);
  showDelays(overview);
  choose();
}

async function updateFrame() {
  const asking = panes;
  if (!asking || paused) return;
  const answer = await ask("frame", { stream: asking.stream });
  if (!answer) return sleep(RETRY_MS);
  if (answer.row) remember(answer.row);
  if (asking !== panes || paused) return;
  showAbout(answer.about);
  asking.show(answer, overview.sources);
}

/** One request at a time, and none from a hidden tab, which then costs the service nothing. */
async function repeat(update, ms) {
  for (;;) {
    await Promise.all([document.hidden || update().catch(reportError), sleep(ms)]);
  }
}

addEventListener("hashchange", choose);
byId("pause").addEventListener("click", () => pause(!paused));
byId("follow").addEventListener("click", () => {
  pause(false);
  location.hash = "";
});
repeat(updateOverview, OVERVIEW_MS);
repeat(updateFrame, FRAME_MS);
