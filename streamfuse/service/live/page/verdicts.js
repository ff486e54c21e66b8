// The sentences at the top: which source is wrong, how, and where.

import { byId, html, linkTo, named, rebuild, set } from "./dom.js";
import { ALARMS, alarmOf, counted } from "./words.js";

function places({ streams, count }) {
  const links = streams.map((name) => set(html("a", "", named(name)), { href: linkTo(name) }));
  const more = count - streams.length;
  const listed = links.flatMap((link, at) => (at ? [", ", link] : [link]));
  return more ? [...listed, ` and ${more.toLocaleString("en")} more`] : listed;
}

function say(tone, parts, why = "") {
  return set(html("li", tone, ...parts), { title: why });
}

function ofProblem(problem, sources) {
  if (problem.state === "quiet") return say("warn", ["No frames from ", ...places(problem)]);
  const source = sources[problem.source];
  const name = html("b", "", named(source.name));
  if (problem.state === "missing") {
    return say("warn", [name, " is missing on ", ...places(problem)]);
  }
  const alarm = alarmOf(source);
  const how = alarm ? ` is ${alarm} on ` : " has a low weight on ";
  return say("bad", [name, how, ...places(problem)], ALARMS[alarm]);
}

/** What the metrics know of a source, and the stream list does not show. */
function ofSource({ name, role, late, silent, out_of_step: astray, alarms }, shownMissing) {
  const keepsWeight = ([alarm]) => alarm === "disputed" || role === "shadow";
  const kept = Object.entries(alarms).filter(keepsWeight);
  const subject = () => html("b", "", named(name));
  const said = kept.map(([alarm, count]) =>
    say("warn", [subject(), ` is ${alarm} on ${counted(count, "stream")}`], ALARMS[alarm]),
  );
  if (late) said.push(say("warn", [subject(), " comes after the timeout"]));
  if (astray) {
    const why = "its frame ids are not the others'; the log says by how much";
    said.push(say("warn", [subject(), ` is out of step on ${counted(astray, "stream")}`], why));
  }
  if (silent && !shownMissing) said.push(say("warn", [subject(), " is silent on some stream"]));
  return said;
}

function verdicts({ joined, failed, problems, sources, streams, quiet }) {
  if (failed) return [say("bad", ["This page has failed, but fusion goes on. The log says why."])];
  if (!joined) return [say("warn", ["This replica is not in the consumer group yet"])];
  const missing = problems.filter((each) => each.state === "missing").map((each) => each.source);
  const said = [
    ...problems.map((each) => ofProblem(each, sources)),
    ...sources.flatMap((source, number) => ofSource(source, missing.includes(number))),
  ];
  // Streams that fell quiet before anybody looked are known only by their number.
  if (quiet && !problems.some((each) => each.state === "quiet")) {
    said.push(say("warn", [`No frames from ${counted(quiet, "stream")}`]));
  }
  if (said.length) return said;
  if (!streams) return [say("idle", ["Waiting for this replica to publish a frame"])];
  return [say("good", [`No source at fault on ${counted(streams, "stream")}`])];
}

export function showVerdicts(overview) {
  const said = verdicts(overview);
  rebuild(byId("verdicts"), said.map((each) => each.textContent), () => said);
  const faults = said.filter((each) => each.matches(".bad, .warn")).length;
  document.title = faults ? `(${faults}) streamfuse` : "streamfuse";
}

export function showOutage() {
  const text = "No answer from the service. Trying again.";
  rebuild(byId("verdicts"), text, () => [say("bad", [text])]);
  document.title = "(no answer) streamfuse";
}
