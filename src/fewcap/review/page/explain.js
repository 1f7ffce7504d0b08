// The drawing of `fewcap explain`, for the text that is in the field.
import { ask } from "./api.js";
import { $, fill, isolated, sentence } from "./dom.js";

let latest = 0;

export async function explain(id, text) {
  const turn = ++latest;
  $("drawing").hidden = true;
  fill("explain-text", "Comparing the caption with the image. The first time, the model has to load…");
  $("explain").showModal();
  const found = await ask("POST", `explain/${id}`, { text }).catch((error) => error);
  if (turn !== latest) return;
  if (found instanceof Error) return fill("explain-text", sentence(found.message));
  const listed = (words) => isolated(words.join(", ") || "nothing");
  fill("explain-text", "In the caption, but not seen: ", listed(found.unsupported), ". Seen, but not in the caption: ", listed(found.left_out), ". The model can be wrong about both.");
  Object.assign($("drawing"), { src: `data:image/svg+xml,${encodeURIComponent(found.svg)}`, hidden: false });
  $("drawing").parentElement.scrollLeft = $("drawing").width; // on a narrow screen, to the graphs
}
