// The last minute of weights. The browser keeps it, so the service need not.

const SPAN = 60;
const STEP = 0.2;
// A longer time without a point is drawn as a gap.
const GAP = 3;
const histories = new Map();

export const now = () => performance.now() / 1000;

export function remember({ name, weights, states, quiet }) {
  const points = histories.get(name) ?? [];
  if (quiet || !states.length || now() - points.at(-1)?.at < STEP) return;
  points.push({ at: now(), weights, states });
  while (points[0].at < now() - SPAN) points.shift();
  histories.set(name, points);
}

export function forgetOld() {
  for (const [name, points] of histories) {
    if (points.at(-1).at < now() - SPAN) histories.delete(name);
  }
}

/** Paths in a box of SPAN by 1: the weight as a line and an area, and the spells of each fault. */
export function pathsOf(stream, source) {
  const points = histories.get(stream) ?? [];
  const paths = { area: "", low: "", missing: "", line: "" };
  const start = now() - SPAN;
  let joined = false;
  points.forEach(({ at, weights, states }, index) => {
    const until = points[index + 1]?.at ?? now();
    const [from, to] = [at, Math.min(until, at + GAP)].map((time) => (time - start).toFixed(2));
    const state = states[source];
    const y = (1 - weights[source]).toFixed(3);
    const weighed = ["sound", "low", "disputed"].includes(state);
    if (state in paths) paths[state] += `M${from} 0H${to}V1H${from}Z`;
    if (weighed) {
      paths.area += `M${from} ${y}H${to}V1H${from}Z`;
      paths.line += `${joined ? "L" : "M"}${from} ${y}H${to}`;
    }
    joined = weighed && until <= at + GAP;
  });
  return paths;
}

export const VIEW_BOX = `0 0 ${SPAN} 1`;
