// The sentences at the top: what is wrong, how, and where.

import { byId, html, linkTo, named, set } from "./dom.js";
import { ALARMS, counted, duration, moment } from "./words.js";

function places({ streams, count }) {
  const links = streams.map((name) => set(html("a", "", named(name)), { href: linkTo(name) }));
  const more = count - streams.length;
  const listed = links.flatMap((link, at) => (at ? [", ", link] : [link]));
  return more ? [...listed, ` and ${more.toLocaleString("en")} more`] : listed;
}

const say = (tone, ...parts) => html("li", tone, ...parts);
const subject = ({ name }) => html("b", "", named(name));

function ofProblem(problem, sources) {
  const { state, alarm, count } = problem;
  const where = places(problem);
  if (state === "stopped") {
    const dismiss = html("button", "dismiss", count > 1 ? "Dismiss all" : "Dismiss");
    return say("bad", "No frames from ", ...where, " ", dismiss);
  }
  if (state === "stuck") return say("bad", "Records arrive but make no frame on ", ...where);
  if (state === "disputed") {
    return say("warn", "The sources disagree on ", ...where, ", and none can be blamed");
  }
  const name = subject(sources[problem.source]);
  if (state === "missing") return say("warn", name, " sends nothing in time on ", ...where);
  const how = ` ${ALARMS[alarm]?.[1] ?? "has lost its weight"} on `;
  const said = say(state === "low" ? "bad" : "warn", name, how, ...where);
  return alarm ? set(said, { title: `The log and the metrics call this "${alarm}".` }) : said;
}

/** What the metrics know of a source, and the stream list does not show. */
function ofSource(source, shownMissing) {
  const { late, silent, out_of_step: astray } = source;
  const faults = [
    late && " answers after the timeout",
    astray && ` numbers its frames unlike the others on ${counted(astray, "stream")}`,
    silent && !shownMissing && " has stopped sending on some stream",
  ];
  return faults.filter(Boolean).map((fault) => say("warn", subject(source), fault));
}

function ofOutage({ since, seconds, reason = "it has stopped answering", refused }) {
  const what = refused ? "Kafka has refused this replica" : "Cannot reach Kafka";
  const when = `since ${moment(new Date(1000 * since))} (${duration(seconds)})`;
  return say("bad", html("b", "", `${what} ${when}.`), html("small", "", reason));
}

function ofBacklog({ seconds, records }) {
  const unread = `${counted(records, "record")} to read`;
  return say("warn", html("b", "", `${duration(seconds)} behind`), `, with a backlog of ${unread}`);
}

function verdicts({ failed, outage, joined, backlog, surveyed, problems, sources, ...counts }) {
  if (failed) return [say("bad", "This page has failed, but fusion goes on. The log says why.")];
  if (outage) return [ofOutage(outage)];
  if (!joined) return [say("warn", "This replica is starting, or waiting for its consumer group")];
  const missing = problems.filter((each) => each.state === "missing").map((each) => each.source);
  const said = [
    ...(backlog ? [ofBacklog(backlog)] : []),
    ...problems.map((each) => ofProblem(each, sources)),
    ...sources.flatMap((source, number) => ofSource(source, missing.includes(number))),
  ];
  if (said.length) return said;
  if (!surveyed || !counts.judged) return [say("idle", "Waiting for a frame")];
  const [all, rest] = [counted(counts.judged, "stream"), counts.streams - counts.judged];
  return [say("good", `No fault on ${all}${rest ? `; no recent frame of ${rest} more` : ""}`)];
}

/** Each sentence is replaced only if it changes, so that a running count spoils no click. */
function show(said) {
  const list = byId("verdicts");
  said.forEach((each, at) => {
    const before = list.children[at];
    if (!before) list.append(each);
    else if (!before.isEqualNode(each)) before.replaceWith(each);
  });
  while (list.children.length > said.length) list.lastChild.remove();
}

export function showVerdicts(overview) {
  const said = verdicts(overview);
  const faults = said.filter((each) => each.matches(".bad, .warn")).length;
  document.title = faults ? `(${faults}) streamfuse` : "streamfuse";
  show(said);
}

export function showNoAnswer() {
  show([say("bad", "No answer from the service. Trying again.")]);
  document.title = "(no answer) streamfuse";
}
