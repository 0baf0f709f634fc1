// Building elements. A string always becomes a text node, so strangers' text cannot become markup.

/** `h("a.quiet", { href }, "text", child)`. The attributes are optional; false and null are left out. */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (name === "style") Object.assign(element.style, value); // the policy forbids the attribute
    else if (value === true || isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, parts);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isShown));
  return element;
}

/** As `fill`, for parts that change by themselves: equal content is left alone, and the keyboard keeps its place. */
export function refill(element, ...children) {
  const fresh = fill(element.cloneNode(false), children);
  if (fresh.isEqualNode(element)) return;
  const stops = () => [...element.querySelectorAll("a, button")];
  const place = stops().indexOf(document.activeElement);
  fill(element, [...fresh.childNodes]);
  stops()[place]?.focus({ preventScroll: true });
}

export function icon(path) {
  const picture = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const stroke = document.createElementNS(picture.namespaceURI, "path");
  picture.setAttribute("viewBox", "0 0 12 12");
  picture.setAttribute("class", "icon");
  picture.setAttribute("aria-hidden", "true");
  stroke.setAttribute("d", path);
  picture.append(stroke);
  return picture;
}

/** A link to what a catalogue names, if that is on the web. Anything else, such as javascript:, stays text. */
export function outsideLink(url, text = url) {
  return /^https?:\/\//i.test(url ?? "") ? h("a", { href: url, rel: "noreferrer nofollow" }, text) : h("span", text);
}

function isShown(part) {
  return part !== null && part !== undefined && part !== false;
}
