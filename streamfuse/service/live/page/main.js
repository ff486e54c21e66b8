// Asks the service while the page is in view, and decides which stream is shown.

import { byId, write } from "./dom.js";
import { forgetOld, remember } from "./history.js";
import { showDelays, showStreams } from "./overview.js";
import { Panes } from "./panes.js";
import { showNoAnswer, showVerdicts } from "./verdicts.js";
import { duration, moment, silenceOf } from "./words.js";

const OVERVIEW_MS = 500;
const FRAME_MS = 66;
const RETRY_MS = 1000;
const PATIENCE_MS = 5000;
// In characters: over twice the longest name of a stream, and no more than a request can hold.
const LONGEST_TEXT = 600;

let overview = null;
let answering = true;
let panes = null;
let pausedAt = null;

const cut = (text) => [...text].slice(0, LONGEST_TEXT).join("");
const picked = () => new URLSearchParams(location.hash.slice(1)).get("stream");
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const isCutOff = () => !answering || Boolean(overview?.outage) || !overview?.joined;

/** The answer, or null if there is none. */
async function ask(path, query, options = {}) {
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const address = `live/${path}?${new URLSearchParams(query)}`;
    const response = await fetch(address, { signal, ...options });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

const dismiss = (query) =>
  ask("dismiss", query, { method: "POST", headers: { "X-Requested-With": "streamfuse" } });

/** Stays with a stream for as long as it is among the worst, so that the view does not jump. */
function worst() {
  const gravity = ({ states, quiet }) =>
    quiet ? -1 : states.includes("low") ? 2 : Number(states.includes("missing"));
  const shown = overview.rows.find((row) => row.name === panes?.stream);
  if (pausedAt) return panes?.stream;
  const graver = (best, row) => (!best || gravity(row) > gravity(best) ? row : best);
  return overview.rows.reduce(graver, shown)?.name ?? panes?.stream;
}

/** Whenever the panes do not show the present, a line above them says so. */
function showNotice() {
  const [row, backlog] = [panes?.row, overview?.backlog];
  const notices = [
    pausedAt && `Paused at ${moment(pausedAt)}.`,
    isCutOff() && "Not live: this is the last that was known.",
    row?.quiet && `Not live: ${silenceOf(row)}.`,
    backlog && `Not live: a backlog is being read, ${duration(backlog.seconds)} behind.`,
  ];
  const notice = notices.find(Boolean) ?? "";
  write(byId("notice"), notice);
  write(byId("pause"), pausedAt ? "Resume" : "Pause");
  byId("panes").classList.toggle("old", Boolean(notice));
  byId("dismiss").hidden = !row?.stopped;
  document.body.classList.toggle("cut-off", isCutOff());
}

function pause(wanted) {
  pausedAt = wanted ? new Date() : null;
  showNotice();
}

function choose() {
  if (!overview) return;
  const stream = picked() ?? worst();
  if (stream !== undefined && stream !== panes?.stream && overview.sources.length) {
    panes = new Panes(stream, overview.sources);
  }
  byId("stream").hidden = !panes;
  byId("follow").hidden = picked() === null;
  showStreams(overview, stream);
  showNotice();
}

/** The model and method can go by stream, so those of the stream in view are shown. */
function showAbout({ method, model }) {
  write(byId("about"), [method, model ? `model ${model}` : "no model"].join(" · "));
}

async function updateOverview() {
  const answer = await ask("streams", { find: cut(byId("find").value.trim().normalize()) });
  answering = Boolean(answer);
  if (!answer) {
    showNoAnswer();
    return showNotice();
  }
  // The service may have been restarted with other sources.
  const names = (each) => JSON.stringify(each?.sources.map((source) => source.name));
  if (names(answer) !== names(overview)) panes = null;
  overview = answer;
  if (!isCutOff()) overview.rows.forEach(remember);
  forgetOld();
  if (!panes) showAbout(overview.about);
  showVerdicts(overview);
  showDelays(overview);
  choose();
}

async function updateFrame() {
  const asking = panes;
  // A stream that is chosen during a pause gets one picture, and then stands still too.
  const isWanted = () => asking === panes && !(pausedAt && asking.hasPicture);
  if (!asking || !isWanted()) return;
  const answer = await ask("frame", { stream: cut(asking.stream) });
  if (!answer) return sleep(RETRY_MS);
  if (answer.row && !isCutOff()) remember(answer.row);
  if (!isWanted()) return;
  showAbout(answer.about);
  asking.show(answer);
  pause(Boolean(pausedAt)); // A pause dates from its picture.
}

/** One request at a time, and none from a hidden tab, which then costs the service nothing. */
async function repeat(update, ms) {
  for (;;) {
    await Promise.all([document.hidden || update().catch(reportError), sleep(ms)]);
  }
}

addEventListener("hashchange", choose);
byId("pause").addEventListener("click", () => pause(!pausedAt));
byId("follow").addEventListener("click", () => {
  pause(false);
  location.hash = "";
});
byId("dismiss").addEventListener("click", () => dismiss({ stream: panes.stream }));
byId("verdicts").addEventListener("click", ({ target }) => {
  if (target.matches(".dismiss")) dismiss({});
});
repeat(updateOverview, OVERVIEW_MS);
repeat(updateFrame, FRAME_MS);
