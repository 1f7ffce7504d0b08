// Two captions for one image, from this page and from elsewhere.
import { $ } from "./dom.js";

// Resolves to "theirs", "mine" or "both", or to "" if the person closes it.
export function resolve(theirs, mine, isDraft) {
  $("theirs").textContent = theirs.texts.filter(Boolean).join("\n\n") || "(no caption)";
  $("mine").textContent = mine.filter(Boolean).join("\n\n") || "(no caption)";
  // A model's words must not pass for a person's, and a draft stays among the choices anyway.
  $("both").hidden = isDraft || theirs.source === "accepted" || !mine.some((text) => text.trim());
  $("conflict").returnValue = "";
  $("conflict").showModal();
  return new Promise((done) => ($("conflict").onclose = () => done($("conflict").returnValue)));
}
