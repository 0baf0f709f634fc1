// A text area with line numbers, on which a file can be dropped.

import { fill, h } from "../dom.js";

/**
 * @param {string} label
 * @param {Attributes} attributes
 * @param {{ onEdit: () => void, onFile: (file: File) => void }} listeners
 */
export function editor(label, attributes, { onEdit, onFile }) {
  const area = h("textarea", { ...attributes, id: "editor", wrap: "off", spellcheck: "false" });
  const gutter = h("pre.gutter", { "aria-hidden": "true" });
  const frame = h("div.editor", h("div.margin", gutter), area);

  function number() {
    const count = area.value.split("\n").length;
    fill(gutter, Array.from({ length: count }, (_, index) => index + 1).join("\n"));
    frame.style.setProperty("--digits", String(Math.max(String(count).length, 2)));
  }

  /** @param {string} text */
  function setText(text) {
    area.value = text;
    number();
  }

  /** @param {number} line */
  function showLine(line) {
    const lines = area.value.split("\n");
    const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
    area.focus();
    area.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
    area.scrollTo(0, (line - 0.5) * parseFloat(getComputedStyle(area).lineHeight) - area.clientHeight / 2);
  }

  area.addEventListener("input", () => {
    number();
    onEdit();
  });
  area.addEventListener("scroll", () => gutter.style.setProperty("translate", `0 ${-area.scrollTop}px`));
  frame.addEventListener("dragover", (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
  frame.addEventListener("drop", (event) => {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    onFile(event.dataTransfer.files[0]);
  });
  return { element: h("div.field", h("label", { for: area.id }, label), frame), area, setText, showLine };
}
