// Builds elements. Strings only ever become text nodes and attribute values, never markup.

const FOCUSABLE = "a[href], button, input, select, summary, textarea, [tabindex]";
let lastId = 0;

export const newId = () => `e${++lastId}`;

/** An element. `onclick` and the like add listeners; null, undefined and false attributes or children are left out. */
export const h = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  const content = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child != null && child !== false) content.append(child);
  element.replaceChildren(content);
  return element;
}

/** A part of the page that is redrawn when `show` is given other data, and keeps the keyboard's place. */
export function region(render, attributes = { class: "region" }) {
  const element = h("div", attributes);
  let shown;
  element.show = (...data) => {
    const state = JSON.stringify(data);
    if (state === shown) return element;
    shown = state;
    const focused = document.activeElement;
    const place = [...element.querySelectorAll(FOCUSABLE)].indexOf(focused);
    fill(element, render(...data));
    if (place >= 0) {
      const now = [...element.querySelectorAll(FOCUSABLE)];
      const same = now.find((each) => each.href === focused.href && each.textContent === focused.textContent);
      (same ?? now[Math.min(place, now.length - 1)])?.focus({ preventScroll: true });
    }
    return element;
  };
  return element;
}
