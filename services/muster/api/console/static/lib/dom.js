// Elements from plain values. A string always becomes a text node and is never parsed, so users' text stays text.

const given = new WeakMap(); // Each element's props.
const SVG = new Set(["svg", "path"]);
const STATEFUL = ["value", "checked"];

/**
 * h("a.button.primary", { href, onclick }, "Text", [more], null)
 *
 * Props are attributes, but for `on…` handlers, `style` (an object), `value` and `checked` (properties), `key` (names
 * an element among its siblings) and `draw` (called with the element once it is in the page; it owns the children).
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const props = children[0]?.constructor === Object ? { ...children.shift() } : {};
  props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  element.append(...nodesOf(children));
  apply(element, props);
  return element;
}

/** Make `parent` show `children`, keeping the elements that it can, and with them focus, scrolling and selections. */
export function render(parent, ...children) {
  morphChildren(parent, nodesOf(children));
  for (const element of parent.querySelectorAll("[data-drawn]")) given.get(element).draw(element);
}

function nodesOf(children) {
  return children
    .flat(Infinity)
    .filter((child) => child !== null && child !== undefined && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : document.createTextNode(String(child))));
}

function apply(element, props) {
  const before = given.get(element) ?? {};
  given.set(element, props);
  for (const name of new Set([...Object.keys(before), ...Object.keys(props)])) {
    const value = props[name];
    if (name === "key" || STATEFUL.includes(name) || value === before[name]) continue;
    if (name === "draw") element.toggleAttribute("data-drawn", Boolean(value));
    else if (name.startsWith("on")) element[name] = value ?? null;
    else if (name === "style") restyle(element.style, before.style ?? {}, value ?? {});
    else if (name.startsWith("aria-") && value === false) element.setAttribute(name, "false");
    else if (value === null || value === undefined || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : value);
  }
  // Only a new value is set, so that a refresh never undoes what someone is typing.
  for (const name of STATEFUL) {
    const value = props[name] ?? (name === "value" ? "" : false);
    if (name in props && (!(name in before) || props[name] !== before[name] || element.tagName === "SELECT")) {
      if (element.tagName === "OPTION" || String(element[name]) !== String(value)) element[name] = value;
    }
  }
}

function restyle(style, before, after) {
  for (const name in before) if (!(name in after)) style.removeProperty(name);
  for (const name in after) if (after[name] !== before[name]) style.setProperty(name, after[name]);
}

function morphChildren(parent, wanted) {
  const spare = Map.groupBy([...parent.childNodes], identity);
  const kept = wanted.map((node) => spare.get(identity(node))?.shift() ?? node);
  for (const unused of spare.values()) unused.forEach((node) => node.remove());
  let place = parent.firstChild;
  kept.forEach((node, index) => {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
    if (node !== wanted[index]) morph(node, wanted[index]);
  });
}

function identity(node) {
  const props = given.get(node);
  return `${node.nodeName} ${props?.key ?? props?.name ?? props?.class?.split(" ")[0] ?? ""} ${Boolean(props?.draw)}`;
}

function morph(node, model) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== model.data) node.data = model.data;
    return;
  }
  const props = given.get(model);
  if (!props.draw) morphChildren(node, [...model.childNodes]);
  apply(node, props);
}
