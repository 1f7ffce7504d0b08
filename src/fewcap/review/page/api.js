// Requests to the server. Each failure's message names its cause.
const KEPT = "What you have typed is kept in this browser.";

export async function ask(method, path, body) {
  let response, text;
  try {
    response = await fetch(path, { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
    text = await response.text();
  } catch {
    const message = `fewcap review has stopped. Start it again, and open the address that it prints. ${KEPT}`;
    throw Object.assign(new Error(message), { unreachable: true });
  }
  if (response.headers.get("Content-Type") !== "application/json") {
    const restarted = `fewcap review was started again. Open the new address that it printed. ${KEPT}`;
    throw new Error(response.status === 403 ? restarted : `The server answered ${response.status} ${response.statusText}.`);
  }
  const answer = JSON.parse(text);
  if (!response.ok) throw Object.assign(new Error(answer.error), answer);
  return answer;
}

export const picture = (id, size) => `images/${id}/${size}`;

// Resolves to nothing once the element shows the image, or else to the reason why it cannot.
export async function load(element, id, size) {
  element.src = picture(id, size);
  if (await element.decode().then(() => true, () => element.naturalWidth > 0)) return "";
  return ask("GET", picture(id, "small")).catch((error) => {
    if (error.unreachable) throw error;
    return error.error ?? "the browser cannot decode it";
  });
}
