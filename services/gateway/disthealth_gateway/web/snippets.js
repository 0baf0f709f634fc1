// A distribution's badge, in forms to copy.

import { fill, h } from "./dom.js";

export function badgeAddress(url) {
  return new URL(`badge.svg?${new URLSearchParams({ url })}`, location.href).href;
}

export function snippets({ id, url }) {
  const at = (path) => new URL(path, location.href).href;
  const element = `<disthealth-badge url="${escaped(url)}"></disthealth-badge>`;
  return [
    snippet("Live badge", `<script src="${escaped(at("badge.js"))}" defer></script>\n${element}`),
    snippet("Image", `<img src="${escaped(badgeAddress(url))}" alt="Data status">`),
    snippet("Markdown", `[![Data status](${badgeAddress(url)})](${at(`#/distributions/${id}`)})`),
  ];
}

function snippet(name, text) {
  const [code, result] = [h("code", text), h("span.quiet", { role: "status" })];

  async function copy() {
    getSelection().selectAllChildren(code);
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

function escaped(text) {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}
