export const ALARMS = {
  astray: "its boxes are not where the others' are",
  stale: "its boxes do not move with the objects",
  mislabelled: "its labels differ from the others'",
  flat: "all its scores are the same",
  blind: "it finds nothing where another source follows moving objects",
  disputed: "no third source can say which is wrong",
};

export const STATES = {
  missing: "missing",
  muted: "muted",
  shadow: "shadow",
  unused: "weight 0",
  uncovered: "not here",
};

/** Alarms are counted by source, not by stream: one is named only if the source has no other. */
export function alarmOf(source) {
  const alarms = Object.keys(source.alarms).filter((alarm) => alarm !== "disputed");
  return alarms.length === 1 ? alarms[0] : null;
}

export const counted = (count, noun, plural = `${noun}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;

export const duration = (seconds) =>
  seconds < 1 ? `${Math.round(1000 * seconds)} ms` : `${seconds.toFixed(seconds < 5 ? 1 : 0)} s`;
