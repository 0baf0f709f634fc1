// "Check now". Anybody may ask for it while a distribution fails, and otherwise it takes the token.

import { inTime, pathTo, Refusal, request } from "../api.js";
import { h, refill } from "../dom.js";
import { asksForToken, authorization, hasToken, refusalInWords, tokenField } from "../token.js";
import { counted } from "../words.js";

// A probe that changes nothing is not announced, so the page looks again by itself.
const LOOK_AGAIN_MS = 2000;

/** @param {string} id @param {Child} title Stands beside the button. @param {() => void} redraw */
export function recheckForm(id, title, redraw) {
  const [result, field] = [h("p", { role: "status" }), tokenField()];
  const element = h("form.recheck", { onsubmit }, h("div.spread", title, h("button", "Check now")), result, field);
  field.hidden = true;
  /** When it was last checked, as shown and when a check was asked for. @type {(string | undefined | null)[]} */
  let [checkedAt, askedAfter] = [undefined, null];

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    const before = checkedAt;
    refill(result, "Asking…");
    try {
      const options = { method: "POST", headers: authorization(), signal: inTime() };
      const answer = await request(pathTo("/api/distributions/{id}/recheck", { id }), options);
      refill(result, (await answer.json()).detail);
      askedAfter = before;
      setTimeout(redraw, LOOK_AGAIN_MS);
    } catch (error) {
      refill(result, whyNot(/** @type {Error} */ (error)));
      if (!asksForToken(error)) return;
      field.hidden = false;
      field.querySelector("input")?.focus();
    }
  }

  /** @param {Status} status */
  function show(status) {
    checkedAt = status.reachability?.checkedAt;
    if (askedAfter === null || askedAfter === checkedAt) return;
    refill(result, "It has been checked again.");
    askedAfter = null;
  }

  return { element, show };
}

/** @param {Error} error */
function whyNot(error) {
  if (asksForToken(error) && !hasToken()) return "While it does not fail, a check takes the operator's access token.";
  if (!(error instanceof Refusal && error.status === 429 && error.retryAfterMs)) return refusalInWords(error);
  const wait = counted(Math.ceil(error.retryAfterMs / 60_000), "minute");
  return `A check was asked for a short while ago. Try again in ${wait}.`;
}
