// Names come from outside, so they only ever become text nodes, never markup.

export const byId = (id) => document.getElementById(id);

export function html(tag, classes = "", ...children) {
  const element = document.createElement(tag);
  element.className = classes;
  element.append(...children);
  return element;
}

export function set(element, attributes) {
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

export function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  element.append(...children);
  return set(element, attributes);
}

export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Rebuild only on a change, so that a click, a selection or the focus is not lost. */
export function rebuild(element, from, build) {
  const key = JSON.stringify(from);
  if (element.builtFrom !== key) element.replaceChildren(...build());
  element.builtFrom = key;
}

export const colour = (source) => `source${source % 7}`;
/** A long name wraps, at its slashes first. It is never cut: any part may tell it apart. */
export const named = (name) =>
  html("bdi", "", ...name.split(/(?<=\/)/).map((part) => html("span", "part", part)));
export const keyed = (name, source) => html("span", `keyed ${colour(source)}`, named(name));
export const linkTo = (stream) => `#${new URLSearchParams({ stream })}`;
