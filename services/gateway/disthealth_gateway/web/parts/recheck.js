// Asking for a check now, which takes the token.

import { request } from "../api.js";
import { fill, h } from "../dom.js";
import { authorization, hasToken, refusalInWords, tokenField } from "../token.js";

/** `urlNow` gives the distribution's URL. */
export function recheckForm(urlNow, onAccepted) {
  const [result, field] = [h("span.quiet", { role: "status" }), tokenField()];
  field.hidden = true;

  async function onsubmit(event) {
    event.preventDefault();
    const headers = { "Content-Type": "application/json", ...authorization() };
    try {
      const answer = await request("api/recheck", { method: "POST", headers, body: JSON.stringify({ url: urlNow() }) });
      fill(result, (await answer.json()).detail);
      onAccepted();
    } catch (error) {
      fill(result, refusalInWords(error));
      field.hidden &&= error.status !== 401;
      if (error.status === 401) field.querySelector("input").focus();
    }
  }

  const hint = !hasToken() && h("p.quiet", "For the operator. It takes the access token.");
  return h("form.card", { onsubmit }, h("h2", "Check again"), hint, field, h("div.actions", h("button", "Check now"), result));
}
