// For each alarm: what a cell says, and what the source does.
export const ALARMS = {
  astray: ["wrong place", "has its boxes in the wrong places"],
  stale: ["frozen", "has boxes that do not move with the objects"],
  mislabelled: ["wrong labels", "gives objects the wrong labels"],
  flat: ["flat scores", "gives every box the same score"],
  blind: ["sees nothing", "no longer finds anything"],
  disputed: ["disagrees", "agrees with no other source"],
};

const STATES = {
  missing: "missing",
  disputed: "disagrees",
  muted: "muted",
  shadow: "shadow",
  unused: "weight 0",
  uncovered: "not here",
};

/** A source's state on a stream in a word or two, or nothing if its weight says it all. */
export const stateOf = ({ states, alarms }, source) =>
  (states[source] === "low" ? ALARMS[alarms[source]]?.[0] : STATES[states[source]]) ?? "";

export const counted = (count, noun, plural = `${noun}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 120) return `${seconds.toFixed(seconds < 5 ? 1 : 0)} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

/** On the viewer's clock, with the date unless it is today's. */
export function moment(date) {
  const today = date.toDateString() === new Date().toDateString();
  return today ? date.toLocaleTimeString() : date.toLocaleString();
}

export function rateOf(share) {
  if (share > 0.95) return "every frame";
  if (share > 0.55) return `${Math.round(100 * share)}% of frames`;
  return `1 frame in ${Math.round(1 / share)}`;
}

export const silenceOf = ({ quiet }) => `no frame for ${duration(quiet)}`;

/** What a stream has learned of a source. */
export function learnedOf({ labels, label_count: count, box_scale: scale }, faulty) {
  const more = count > labels.length ? ` and ${count - labels.length} more` : "";
  const found = count ? `Classes: ${labels.join(", ")}${more}.` : "Has shown no class yet.";
  // The size was learned while it was sound.
  if (!scale || faulty) return found;
  const sides = [["wide", "narrow"], ["tall", "short"]].flatMap((words, side) => {
    const percent = Math.round(100 * (scale[side] - 1));
    return Math.abs(percent) < 5 ? [] : `${Math.abs(percent)}% too ${words[Number(percent < 0)]}`;
  });
  return `${found} Its boxes are ${sides.join(" and ") || "of the right size"}.`;
}
