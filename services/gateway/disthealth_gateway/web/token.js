// The operator's access token. It is kept for this tab, and sent only to the gateway.

import { h } from "./dom.js";
import { recall, remember } from "./storage.js";

let token = recall("token") ?? "";

export function tokenField(onChange = () => {}) {
  function keep({ target }) {
    remember("token", (token = target.value.trim()));
    onChange();
  }

  const input = h("input", { type: "password", name: "token", value: token, autocomplete: "off", pattern: "[ -~]*", oninput: keep });
  const where = ["The operator of this monitor has it: it is the value of ", h("code", "--token"), ", or else the file ", h("code", "token"), " in the data folder."];
  return h("div.field", h("label.narrow", "Access token", input), h("p.quiet", where));
}

export function hasToken() {
  return token !== "";
}

export function authorization() {
  // No header can hold other characters, so such a token is sent in a form that is refused as wrong.
  return token ? { Authorization: `Bearer ${token.replace(/[^ -~]/g, "?")}` } : {};
}

/** Why a request failed, for one that needs the token. */
export function refusalInWords(error) {
  if (error.status !== 401) return error.message;
  return token ? "This access token is wrong." : "Enter this gateway's access token.";
}
