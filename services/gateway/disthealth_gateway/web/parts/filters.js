// The controls above a table. Their values live in the address, so that Back undoes one and a link keeps them.

import { h, refill } from "../dom.js";
import { setParameters } from "../place.js";

const TYPING_MS = 200;

/** Holds `values`, of those `names` that the address gives, and calls `onChange` after each edit. */
export function filtering({ signal, parameters }, names, onChange) {
  const values = Object.fromEntries(names.map((name) => [name, parameters[name]]));
  let [typing, wasTyped] = [null, false];

  function set(edits, isTyped = false) {
    if (signal.aborted) return;
    Object.assign(values, edits);
    // One search is one step back, however many letters it has.
    setParameters(values, isTyped && wasTyped);
    wasTyped = isTyped;
    onChange();
  }

  function search(placeholder) {
    function oninput({ target }) {
      clearTimeout(typing);
      typing = setTimeout(() => set({ q: target.value.trim() }, true), TYPING_MS);
    }
    return h("label", "Search", h("input", { type: "search", name: "q", value: values.q, maxlength: 500, placeholder, oninput }));
  }

  return { values, set, search };
}

export function filterForm(...controls) {
  return h("form.filters", { role: "search", onsubmit: (event) => event.preventDefault() }, controls);
}

/** `options` are pairs of a value and its text. Its `offer` gives it others, once they are known. */
export function choice(name, options, chosen, choose) {
  const select = h("select", { name, onchange: () => choose(select.value) });

  function offer(options, value = select.value) {
    const all = options.some(([known]) => known === value) ? options : [...options, [value, value]];
    refill(select, all.map(([value, text]) => h("option", { value, "data-key": value }, text)));
    select.value = value;
  }

  offer(options, chosen ?? options[0][0]);
  return Object.assign(h("label", name, select), { offer });
}
