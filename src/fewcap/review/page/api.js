// Requests to the server. Each failure's message names its cause.

// The page can save nothing more, until it is opened at a new address.
const cutOff = (message) => Object.assign(new Error(message), { unreachable: true });

export async function ask(method, path, body) {
  let response, text;
  try {
    response = await fetch(path, { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
    text = await response.text();
  } catch {
    throw cutOff("fewcap review has stopped. Start it again, and open the address that it prints.");
  }
  if (response.headers.get("Content-Type") !== "application/json") {
    if (response.status === 403) throw cutOff("fewcap review was started again. Open the new address that it printed.");
    throw new Error(`The server answered ${response.status} ${response.statusText}.`);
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
