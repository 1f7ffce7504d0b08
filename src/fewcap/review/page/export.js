// The Export screen.
import { ask } from "./api.js";
import { maxError, restoreRate } from "./audit.js";
import { $, counted, fill, make, sentence } from "./dom.js";
import { oneAtATime, say, state } from "./state.js";
import { unsavedIds } from "./unsaved.js";

const form = $("export-form");
const step = oneAtATime((busy) => {
  $("export-now").ariaDisabled = String(busy);
  $("export-now").textContent = busy ? "Exporting…" : "Export";
});

export function enter(_, wanted) {
  restoreRate(wanted);
  const [all, audited, checked] = form.elements.drafts;
  if (!state.run) checked.checked = true;
  else if (all.disabled) all.checked = true;
  if (state.run && wanted.has("rate")) audited.checked = true;
  if (wanted.size) history.replaceState(null, "", "#export");
  all.disabled = audited.disabled = !state.run;
  fill("export-rate", `${Math.round(100 * maxError())}%`);
  form.querySelector("h2").focus({ preventScroll: true });
}

async function write() {
  const [format, beside] = form.elements.format.value.split(" ");
  if (format === "embed" && !confirm("This writes each caption into its image's file, and cannot be undone. Go on?")) return;
  $("exported").hidden = true;
  const order = { format, beside: !!beside, drafts: form.elements.drafts.value, max_error: maxError() };
  const { counts, blank, notes, file } = await ask("POST", "export", order);
  const link = file && make("a", { href: `downloads/${file}`, download: "" }, file.split("/").pop());
  const summary = `${counted(counts.written, "caption")} by a person, ${counts.accepted.toLocaleString("en")} accepted and ${counts.model.toLocaleString("en")} by the model`;
  const unsaved = unsavedIds().length;
  fill("exported",
    make("p", {}, link ? ["Downloaded ", link] : "Written into the image folder", `: ${summary}.`, blank > 0 && ` Left blank: ${counted(blank, "image")}.`),
    unsaved > 0 && make("p", {}, `It lacks ${counted(unsaved, "caption")} that you typed and did not save.`),
    notes.map((note) => make("p", { className: "quiet" }, sentence(note))));
  $("exported").hidden = false;
  form.parentElement.scrollTop = 0;
  say("Exported.");
  if (link) link.click();
}

form.onsubmit = (event) => {
  event.preventDefault();
  step(write, "Not exported: ");
};
