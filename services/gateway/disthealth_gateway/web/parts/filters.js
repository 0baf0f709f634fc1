// The controls above a table. Their values live in the address, so that Back undoes one and a link keeps them.

import { h, refill } from "../dom.js";
import { setParameters } from "../place.js";
import { urlInWords } from "../words.js";

/** @typedef {[value: string, text: string]} Choice */

const TYPING_MS = 200;
// After such a pause the reader has seen the results, and what they type next is another search.
const NEW_SEARCH_MS = 3000;
/** A filter that is not here goes by its own name. @type {Record<string, string>} */
const FILTER_NAMES = { q: "Search", url: "URL", source: "Catalogue", iri: "IRI", highValue: "High-value" };

/**
 * The filters of a view. Whatever the address gives is in force, so a new filter of the API needs no code here.
 * One that no control shows gets a chip. `onChange` is called after each edit.
 * @param {Visit} visit
 * @param {() => void} onChange
 */
export function filtering({ signal, parameters }, onChange) {
  const values = { ...parameters };
  const chips = h("div.chips");
  const controls = h("form.filters", { role: "search" });
  /** Each gives the names of the filters that one control shows. @type {(() => string[])[]} */
  const shownBy = [];
  let [typing, typedAt] = [0, 0];

  /** @param {Filters} edits */
  function set(edits, continuesSearch = false) {
    if (signal.aborted || Object.keys(edits).every((name) => (edits[name] || "") === (values[name] || ""))) return;
    Object.assign(values, edits);
    setParameters(values, continuesSearch);
    typedAt = 0;
    drawChips();
    onChange();
  }

  /** @param {string} placeholder */
  function search(placeholder, name = "q") {
    const input = h("input", { type: "search", name, value: values[name], maxlength: 500, placeholder });

    /** One search is one step back, however many letters it has. @param {boolean} isDone */
    function apply(isDone) {
      clearTimeout(typing);
      const [before, q] = [values[name] ?? "", input.value.trim()];
      const isEdit = q.startsWith(before) || before.startsWith(q);
      set({ [name]: q }, isEdit && Date.now() - typedAt < NEW_SEARCH_MS);
      if (isDone || q !== before) typedAt = isDone ? 0 : Date.now();
    }

    input.addEventListener("input", () => {
      clearTimeout(typing);
      typing = setTimeout(() => apply(false), TYPING_MS);
    });
    // On Enter, and when the focus leaves.
    input.addEventListener("change", () => apply(true));
    shownBy.push(() => [name]);
    return h("label", "Search", input);
  }

  /** A menu for the filter `name`. @param {string} label @param {string} name @param {Choice[]} options */
  function choice(label, name, options) {
    shownBy.push(() => [name]);
    return menu(label, options, values[name] ?? "", (value) => set({ [name]: value }));
  }

  /**
   * A menu whose choices each stand for a filter of their own. It shows the first that is in force.
   * @param {string} label
   * @param {{ value: string, text: string, filter: Filters }[]} choices
   */
  function eitherOf(label, choices) {
    const isInForce = (/** @type {Filters} */ filter) =>
      Object.keys(filter).every((name) => values[name] === filter[name]);
    const chosen = choices.find(({ filter }) => isInForce(filter));
    const none = Object.fromEntries(choices.flatMap(({ filter }) => Object.keys(filter).map((name) => [name, null])));
    const filterOf = (/** @type {string} */ value) => choices.find((one) => one.value === value)?.filter ?? {};
    /** @type {Choice[]} */
    const options = choices.map(({ value, text }) => [value, text]);
    const made = menu(label, [["", "Any"], ...options], chosen?.value ?? "", (value) =>
      set({ ...none, ...filterOf(value) }),
    );
    shownBy.push(() => Object.keys(filterOf(made.select.value)));
    return made;
  }

  /** @param {Child[]} parts */
  function form(...parts) {
    refill(controls, parts);
    controls.addEventListener("submit", (event) => event.preventDefault());
    drawChips();
    return [controls, chips];
  }

  function drawChips() {
    const shown = shownBy.flatMap((names) => names());
    refill(
      chips,
      Object.entries(values).map(([name, value]) => value && !shown.includes(name) && chip(name, value)),
    );
  }

  /** @param {string} name @param {string} value */
  function chip(name, value) {
    const text = `${FILTER_NAMES[name] ?? name.charAt(0).toUpperCase() + name.slice(1)}: ${urlInWords(value)}`;
    function onclick() {
      (controls.querySelector("input") ?? controls.querySelector("select") ?? controls.closest("main"))?.focus();
      set({ [name]: null });
    }
    const attributes = { type: "button", "data-key": name, "aria-label": `Remove the filter ${text}`, onclick };
    return h("button.chip", attributes, `${text} ×`);
  }

  return { values, search, choice, eitherOf, form };
}

/**
 * Its `offer` gives it other options, once they are known.
 * @param {string} label
 * @param {Choice[]} options
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
function menu(label, options, chosen, choose) {
  const select = h("select", { name: label });
  select.addEventListener("change", () => choose(select.value));

  /** @param {Choice[]} options */
  function offer(options, value = select.value) {
    const all = options.some(([known]) => known === value) ? options : [...options, [value, value]];
    refill(
      select,
      all.map(([value, text]) => h("option", { value, "data-key": value }, text)),
    );
    // Setting it anew would move the highlight of a menu that is open.
    if (select.value !== value) select.value = value;
  }

  offer(options, chosen);
  return Object.assign(h("label", label, select), { select, offer });
}
