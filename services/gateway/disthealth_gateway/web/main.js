// Shows the view that the address names. Addresses are fragments, so the gateway serves one page for all.

import { fill, h, setTitle } from "./dom.js";
import { watchHealth } from "./health.js";
import { goLive, togglePause } from "./live.js";
import { arrive } from "./place.js";
import { dataset } from "./views/dataset.js";
import { distribution } from "./views/distribution.js";
import { distributions } from "./views/distributions.js";
import { incidents } from "./views/incidents.js";
import { overview } from "./views/overview.js";
import { hosts, publishers } from "./views/owners.js";
import { publisher } from "./views/publisher.js";
import { validator } from "./views/validator.js";

const VIEWS = [
  [/^\/?$/, overview],
  [/^\/distributions$/, distributions],
  [/^\/distributions\/([0-9a-f]{20})$/, distribution],
  [/^\/publishers$/, publishers],
  [/^\/publishers\/(.+)$/, publisher],
  [/^\/datasets\/(.+)$/, dataset],
  [/^\/hosts$/, hosts],
  [/^\/incidents$/, incidents],
  [/^\/validator$/, validator],
  [/^/, () => h("header", h("h1", "No such page"), h("p.lead", h("a", { href: "#/" }, "Go to the overview")))],
];
const CONNECTION = { connecting: "Connecting", live: "Live", paused: "Paused", offline: "Reconnecting" };

const main = document.querySelector("main");
const connection = document.querySelector("#connection");
let shown = null;

function show() {
  const [path, ...search] = location.hash.slice(1).split("?");
  const [pattern, view] = VIEWS.find(([pattern]) => pattern.test(path));
  const isFirst = !shown;
  arrive(isFirst);
  shown?.abort();
  shown = new AbortController();
  const parameters = Object.fromEntries(new URLSearchParams(search.join("?")));
  fill(main, view({ signal: shown.signal, id: decoded(path.match(pattern)[1]), parameters }));
  setTitle(main.querySelector("h1").textContent);
  for (const link of document.querySelectorAll(".masthead nav a")) {
    link.ariaCurrent = link.hash.split("/")[1] === (path.split("/")[1] ?? "") ? "page" : null;
  }
}

function decoded(part = "") {
  try {
    return decodeURIComponent(part);
  } catch {
    return part; // typed by hand, with a bare "%"
  }
}

addEventListener("popstate", show);
document.querySelector(".skip").addEventListener("click", (event) => {
  event.preventDefault();
  main.focus();
});
connection.addEventListener("click", togglePause);
goLive((state) => {
  connection.className = state;
  connection.title = state === "paused" ? "Resume live updates" : "Pause live updates";
  fill(connection, CONNECTION[state]);
});
watchHealth(document.querySelector("#health"));
show();
