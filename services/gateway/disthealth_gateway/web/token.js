// The operator's access token. It is kept for this tab, and sent only to the gateway.

import { Refusal } from "./api.js";
import { h } from "./dom.js";
import { withCode } from "./parts/pieces.js";
import { recall, remember } from "./storage.js";

const WHERE =
  "The operator of this monitor has it: it is the value of `--token`, or else the file `token` in the data folder.";

/** @type {string} */
let token = recall("token") ?? "";

export function tokenField() {
  const input = h("input", { type: "password", name: "token", value: token, autocomplete: "off", pattern: "[ -~]*" });
  input.addEventListener("input", () => {
    token = input.value.trim();
    remember("token", token);
  });
  return h("div.field", h("label.narrow", "Access token", input), h("p.quiet", withCode(WHERE)));
}

export function hasToken() {
  return token !== "";
}

/** @returns {Record<string, string>} */
export function authorization() {
  // No header can hold other characters, so such a token is sent in a form that is refused as wrong.
  return token ? { Authorization: `Bearer ${token.replace(/[^ -~]/g, "?")}` } : {};
}

/** @param {unknown} error */
export function asksForToken(error) {
  return error instanceof Refusal && error.status === 401;
}

/** Why a request failed, for one that needs the token. @param {Error} error */
export function refusalInWords(error) {
  if (!asksForToken(error)) return error.message;
  return token ? "This access token is wrong." : "Enter this gateway's access token.";
}
