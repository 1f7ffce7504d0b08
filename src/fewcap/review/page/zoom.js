// An image at its full resolution.
import { load } from "./api.js";
import { $, sentence } from "./dom.js";

const [pane, image] = [$("pane"), $("whole")];
let scale = 1;

const fitting = () => Math.min(pane.offsetWidth / image.naturalWidth, pane.offsetHeight / image.naturalHeight);

// What is in the middle stays there.
function resize(wanted) {
  if (image.hidden) return;
  const middle = [(pane.scrollLeft + pane.clientWidth / 2) / pane.scrollWidth, (pane.scrollTop + pane.clientHeight / 2) / pane.scrollHeight];
  scale = Math.min(Math.max(wanted, Math.min(fitting(), 1)), 16);
  image.width = Math.floor(image.naturalWidth * scale);
  pane.scrollTo(middle[0] * pane.scrollWidth - pane.clientWidth / 2, middle[1] * pane.scrollHeight - pane.clientHeight / 2);
  $("zoom-facts").textContent = `${image.naturalWidth} × ${image.naturalHeight} at ${Math.round(100 * scale)}%`;
}

export async function zoom({ id, name }) {
  Object.assign(image, { hidden: true, alt: `The image ${name}` });
  $("zoom-facts").textContent = "Loading…";
  $("zoom").showModal();
  const fault = await load(image, id, "full").catch((error) => error.message);
  if (fault) return ($("zoom-facts").textContent = sentence(fault));
  image.hidden = false;
  resize(fitting());
  resize(Math.max(1, fitting()));
}

$("zoom-in").onclick = () => resize(scale * 1.5);
$("zoom-out").onclick = () => resize(scale / 1.5);
$("zoom-fit").onclick = () => resize(fitting());
$("zoom-full").onclick = () => resize(1);
$("zoom").onkeydown = (event) => event.ctrlKey || event.metaKey || $({ "+": "zoom-in", "=": "zoom-in", "-": "zoom-out" }[event.key])?.click();
pane.onpointermove = (event) => event.pointerType === "mouse" && event.buttons && event.target === image && pane.scrollBy(-event.movementX, -event.movementY);
