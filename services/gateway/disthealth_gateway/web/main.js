// Shows the view that the address names. Addresses are fragments, so the gateway serves one page for all.

import { byId, fill, h, setTitle } from "./dom.js";
import { goLive } from "./live.js";
import { arrive } from "./place.js";
import { audit } from "./views/audit.js";
import { dataset } from "./views/dataset.js";
import { distribution } from "./views/distribution.js";
import { distributions } from "./views/distributions.js";
import { datasets, formats, hosts, incidents, publishers, updates } from "./views/lists.js";
import { overview } from "./views/overview.js";
import { publisher } from "./views/publisher.js";
import { validator } from "./views/validator.js";
import { decoded } from "./words.js";

/** @type {[RegExp, (visit: Visit) => Child][]} */
const VIEWS = [
  [/^\/?$/, overview],
  [/^\/distributions\/?$/, distributions],
  // A mail program may cut a link short, or take the full stop after it for a part.
  [/^\/distributions\/(\w+)\W*$/, distribution],
  [/^\/datasets\/?$/, datasets],
  [/^\/datasets\/(.+)$/, dataset],
  [/^\/publishers\/?$/, publishers],
  [/^\/publishers\/(.+)$/, publisher],
  [/^\/hosts\/?$/, hosts],
  [/^\/formats\/?$/, formats],
  [/^\/incidents\/?$/, incidents],
  [/^\/updates\/?$/, updates],
  [/^\/audit\/?$/, audit],
  [/^\/validator\/?$/, validator],
];

const main = byId("main");
/** @type {AbortController | null} */
let shown = null;

function show() {
  const [path, ...search] = location.hash.slice(1).split("?");
  const [pattern, view] = VIEWS.find(([pattern]) => pattern.test(path)) ?? [/^/, noSuchPage];
  arrive(!shown);
  shown?.abort();
  shown = new AbortController();
  const parameters = Object.fromEntries(new URLSearchParams(search.join("?")));
  fill(main, view({ signal: shown.signal, id: decoded(path.match(pattern)?.[1] ?? ""), parameters }));
  setTitle(main.querySelector("h1")?.textContent ?? "");
  for (const link of byId("sections").querySelectorAll("a")) {
    link.ariaCurrent = link.hash.split("/")[1] === (path.split("/")[1] ?? "") ? "page" : null;
  }
}

function noSuchPage() {
  return h("header", h("h1", "No such page"), h("p.lead", h("a", { href: "#/" }, "Go to the overview")));
}

addEventListener("popstate", show);
byId("skip").addEventListener("click", (event) => {
  event.preventDefault();
  main.focus();
});
goLive();
show();
