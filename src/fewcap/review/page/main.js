// Shows the screen that the address names, and keeps in touch with the server.
import * as audit from "./audit.js";
import * as caption from "./caption.js";
import { $, fill, isolated, make, pause } from "./dom.js";
import * as exporting from "./export.js";
import * as changes from "./history.js";
import * as images from "./images.js";
import { showNotices } from "./notices.js";
import { refresh, say, state, watch } from "./state.js";
import * as train from "./train.js";

const SCREENS = { images, caption, train, audit, export: exporting, history: changes };
const waiting = () => (state.counts.none ?? 0) + (state.counts.draft ?? 0);

function route(address) {
  const [path, parameters] = new URL(address).hash.slice(1).split("?");
  const [wanted, id] = path.split("/");
  const name = Object.hasOwn(SCREENS, wanted) ? wanted : waiting() ? "caption" : "images";
  for (const other of Object.keys(SCREENS)) $(`${other}-screen`).hidden = other !== name;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  document.title = `${$(`${name}-screen`).ariaLabel} · ${state.title} · fewcap review`;
  changes.offerUndo();
  SCREENS[name].enter(id, new URLSearchParams(parameters));
}

// Another field's page opens on the same screen and image.
function tab([name, path]) {
  const link = make("a", { href: `../${path}`, ariaCurrent: name === state.field.name ? "true" : null }, isolated(name));
  link.onclick = () => void (link.hash = location.hash);
  return link;
}

watch(() => {
  fill("title", state.title);
  fill("count", `${(state.total - waiting()).toLocaleString("en")} of ${state.total.toLocaleString("en")} done`);
  showNotices();
  if (state.field && !$("tabs").children.length) fill("tabs", state.field.tabs.map(tab));
});

// A double click or a held Enter presses a button once, unless it is one that people press many times over.
const isOnce = ({ target }) => target.closest("button:not(.repeats)");
window.addEventListener("click", (event) => {
  if (event.detail < 2 || !isOnce(event)) return;
  event.preventDefault();
  event.stopPropagation();
}, true);
window.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && isOnce(event) && event.preventDefault());

while ((await refresh(), !state.collection)) await pause(2000);
window.onhashchange = (event) => {
  say();
  route(event.newURL);
};
// The browser reports no change when a link leads to the address that it has already.
for (const link of document.querySelectorAll("nav a")) link.addEventListener("click", () => link.hash === location.hash && route(link.href));
route(location.href);
while (true) {
  await pause(state.training?.status === "running" ? 700 : 2000);
  await refresh();
}
