// Shows the view that the address names. Addresses are fragments, so the gateway serves one page for all.

import { distribution } from "./distribution.js";
import { fill, h } from "./dom.js";
import { list } from "./list.js";
import { goLive, togglePause } from "./live.js";
import { overview } from "./overview.js";
import { validator } from "./validator.js";

const VIEWS = [
  [/^\/?$/, overview],
  [/^\/distributions$/, list],
  [/^\/distributions\/([0-9a-f]{20})$/, distribution],
  [/^\/validator$/, validator],
  [/^/, () => h("header", h("h1", "No such page"), h("p.lead", h("a", { href: "#/" }, "Go to the overview")))],
];
const CONNECTION = { live: "Live", paused: "Paused", offline: "Reconnecting" };

const main = document.querySelector("main");
const connection = document.querySelector("#connection");
let shown = null;

function show() {
  shown?.abort();
  shown = new AbortController();
  const [path, ...search] = location.hash.slice(1).split("?");
  const [pattern, view] = VIEWS.find(([pattern]) => pattern.test(path));
  fill(main, view({ signal: shown.signal, id: path.match(pattern)[1], parameters: new URLSearchParams(search.join("?")) }));
  document.title = `${main.querySelector("h1").textContent} · disthealth`;
  for (const link of document.querySelectorAll(".masthead nav a")) {
    link.ariaCurrent = link.hash.split("/")[1] === (path.split("/")[1] ?? "") ? "page" : null;
  }
}

addEventListener("hashchange", () => {
  show();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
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
show();
