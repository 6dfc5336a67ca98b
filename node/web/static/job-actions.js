// Asks the node to do something with the job, and shows what came of it.

import { refresh } from "./live.js";
import { ask } from "./node.js";

const ERROR_MS = 12000;

const declined = document.getElementById("declined");
let clearing;

/** Shows the message for a while. An empty one clears it. */
export function showError(message) {
  Object.assign(declined, { textContent: message, hidden: !message });
  clearTimeout(clearing);
  clearing = setTimeout(() => (declined.hidden = true), ERROR_MS);
}

/** Posts, calls `onDone` if the node agrees, and shows the job that it answers with. One action runs at a time. */
export async function act(path, options = {}, onDone = () => {}) {
  if (document.body.ariaBusy) return;
  showError("");
  document.body.ariaBusy = "true";
  let page = location.pathname;
  try {
    page = `/jobs/${(await (await ask(path, { method: "POST", ...options })).json()).id}`;
    onDone();
  } catch (error) {
    showError(error.message);
  }
  await (page === location.pathname ? refresh() : location.assign(page));
  document.body.ariaBusy = null;
}
