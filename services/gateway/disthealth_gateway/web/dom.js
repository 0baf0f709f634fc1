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

/**
 * As `fill`, for parts that change by themselves. Elements that are still there are kept, with their listeners,
 * so the focus and a selection stay on them. Give `data-key` to siblings that come, go or move.
 */
export function refill(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement;
  const around = focused && (focused.closest("section, table") ?? element);
  mergeChildren(element, fill(document.createElement("div"), children));
  if (!focused || focused === document.activeElement) return;
  // When its link has gone, the focus stays close by, and never passes to another link.
  const heir = [focused, around, element].find((one) => one.isConnected);
  if (heir !== focused) heir.tabIndex = -1;
  heir.focus({ preventScroll: true });
}

export function setTitle(text) {
  document.title = `${text} · disthealth`;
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

function mergeChildren(element, fresh) {
  const candidates = Map.groupBy(element.childNodes, identityOf);
  const wanted = [...fresh.childNodes].map((node) => merge(candidates.get(identityOf(node))?.shift(), node));
  for (const unused of [...candidates.values()].flat()) unused.remove();
  let next = element.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else element.insertBefore(node, next);
  }
}

function merge(old, fresh) {
  if (!old || old.isEqualNode(fresh)) return old ?? fresh;
  if (old instanceof Text) return Object.assign(old, { data: fresh.data });
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === old.getAttribute(name) || name === "tabindex") continue;
    if (name === "style") old.style.cssText = value ?? "";
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  mergeChildren(old, fresh);
  return old;
}

function identityOf(node) {
  return node instanceof Text ? "" : `${node.localName} ${node.dataset.key ?? node.getAttribute("href") ?? node.classList[0]}`;
}
