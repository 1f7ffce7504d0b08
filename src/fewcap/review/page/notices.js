// The server's notices, in a strip under the header.
import { fill, make } from "./dom.js";
import { state } from "./state.js";
import { setTabValue, tabValue } from "./storage.js";

let dismissed;
let shown = "[]";

export function showNotices() {
  const all = state.notices ?? [];
  dismissed = (dismissed ?? tabValue("dismissed") ?? []).filter((text) => all.includes(text)); // one that ends and comes again is news
  setTabValue("dismissed", dismissed);
  const wanted = all.filter((text) => !dismissed.includes(text));
  if (JSON.stringify(wanted) === shown) return;
  shown = JSON.stringify(wanted);
  const button = (text) => make("button", { className: "link", ariaLabel: `Dismiss: ${text}`, onclick: () => (dismissed.push(text), showNotices()) }, "Dismiss");
  fill("notices", wanted.map((text) => make("li", {}, make("span", { dir: "auto" }, text), " ", button(text))));
}
