// Building elements. A string always becomes a text node, so strangers' text cannot become markup.

const SVG = "http://www.w3.org/2000/svg";

/**
 * `h("a.quiet", { href }, "text", child)`. The attributes are optional; false and null are left out.
 * @template {string} Selector
 * @param {Selector} selector
 * @param {Attributes | Child} [first]
 * @param {Child[]} children
 */
export function h(selector, first, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(isAttributes(first) ? first : {})) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), (event) => value(event));
    // The Content-Security-Policy forbids the attribute.
    else if (name === "style") Object.assign(element.style, value);
    else if (isGiven(value)) element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, !isAttributes(first) && first, children);
  return /** @type {ElementOf<Selector>} */ (element);
}

/** @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  element.replaceChildren(...flattened(children));
}

/**
 * As `fill`, for parts that change by themselves. Elements that are still there are kept, with their listeners,
 * so the focus and a selection stay on them. Give `data-key` to siblings that come, go or move.
 * @param {HTMLElement} element
 * @param {Child[]} children
 */
export function refill(element, ...children) {
  const focused = document.activeElement;
  const hasFocus = focused instanceof HTMLElement && element.contains(focused);
  const around = hasFocus ? focused.closest("section, table") : null;
  mergeChildren(element, h("div", children));
  if (!hasFocus || focused === document.activeElement) return;
  // When its link has gone, the focus stays close by, and never passes to another link.
  const heir = focused.isConnected ? focused : around instanceof HTMLElement && around.isConnected ? around : element;
  if (heir !== focused) heir.tabIndex = -1;
  heir.focus({ preventScroll: true });
}

/** One of the elements that index.html has. @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} text */
export function setTitle(text) {
  document.title = `${text} · disthealth`;
}

/** @param {string} path */
export function icon(path) {
  const picture = document.createElementNS(SVG, "svg");
  const stroke = document.createElementNS(SVG, "path");
  picture.setAttribute("viewBox", "0 0 12 12");
  picture.setAttribute("class", "icon");
  picture.setAttribute("aria-hidden", "true");
  stroke.setAttribute("d", path);
  picture.append(stroke);
  return picture;
}

/** @param {Attributes | Child} part @returns {part is Attributes} */
function isAttributes(part) {
  return part?.constructor === Object;
}

/** @param {unknown} value */
function isGiven(value) {
  return value !== null && value !== undefined && value !== false;
}

/** @param {Child} child @returns {(Node | string)[]} */
function flattened(child) {
  if (Array.isArray(child)) return child.flatMap(flattened);
  return child ? [child] : [];
}

/** @param {Element} element @param {Element} fresh */
function mergeChildren(element, fresh) {
  const candidates = Map.groupBy(element.childNodes, identityOf);
  const wanted = [...fresh.childNodes].map((node) => merge(candidates.get(identityOf(node))?.shift(), node));
  for (const unused of [...candidates.values()].flat()) unused.remove();
  let next = element.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else element.insertBefore(node, next);
  }
}

/** @param {ChildNode | undefined} old @param {ChildNode} fresh */
function merge(old, fresh) {
  if (!old || old.isEqualNode(fresh)) return old ?? fresh;
  if (!(old instanceof Element && fresh instanceof Element)) return Object.assign(old, { nodeValue: fresh.nodeValue });
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // What the reader has unfolded stays so.
    if (value === old.getAttribute(name) || name === "tabindex" || name === "open") continue;
    if (name === "style" && old instanceof HTMLElement) old.style.cssText = value ?? "";
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  mergeChildren(old, fresh);
  return old;
}

/** @param {ChildNode} node */
function identityOf(node) {
  if (!(node instanceof Element)) return "";
  return `${node.localName} ${node.getAttribute("data-key") ?? node.getAttribute("href") ?? node.classList[0]}`;
}
