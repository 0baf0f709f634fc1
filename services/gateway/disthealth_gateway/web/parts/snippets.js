// Text to copy, such as a badge in its three forms.

import { fill, h } from "../dom.js";
import { card } from "./pieces.js";

/**
 * @param {{ url: string } | { dataset: string }} about
 * @param {string} version Another one makes the browser ask for the picture anew.
 * @param {Child} [remark]
 */
export function badgeCard(about, version, remark) {
  const at = (/** @type {string} */ path) => new URL(path, location.href).href;
  const [[name, value]] = Object.entries(about);
  const picture = at(`badge.svg?${new URLSearchParams(about)}`);
  const element = `<disthealth-badge ${name}="${escaped(value)}"></disthealth-badge>`;
  const page = at(location.hash.split("?")[0]).replaceAll("(", "%28").replaceAll(")", "%29");
  const current = `${picture}&change=${encodeURIComponent(version)}`;
  return card("Badge", [
    h("p", h("img", { src: current, alt: "The badge as it is now", height: 20 })),
    remark && h("p.quiet", remark),
    snippet("Live badge", `<script src="${escaped(at("badge.js"))}" defer></script>\n${element}`),
    snippet("Image", `<img src="${escaped(picture)}" alt="Data status">`),
    snippet("Markdown", `[![Data status](${picture})](${page})`),
  ]);
}

/** @param {string} name @param {string} text */
export function snippet(name, text) {
  const [code, result] = [h("code", text), h("span.quiet", { role: "status" })];

  async function copy() {
    getSelection()?.selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(text);
      fill(result, "Copied");
    } catch {
      fill(result, "Selected: copy it now"); // there is no clipboard on plain HTTP
    }
  }

  const button = h("button.small", { type: "button", "aria-label": `Copy: ${name}`, onclick: copy }, "Copy");
  return h("div.snippet", h("div.spread", h("h3", name), h("span", result, " ", button)), h("pre", code));
}

/** @param {string} text */
function escaped(text) {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}
