// A job's page and its buttons.

import "./impression.js";
import { keepLive, refresh } from "./live.js";
import { ask } from "./node.js";
import { SliceViewer } from "./slice-viewer.js";

const declined = document.getElementById("declined");

async function post(button) {
  declined.hidden = true;
  button.ariaBusy = "true";
  try {
    const page = `/jobs/${(await (await ask(button.dataset.post, { method: "POST" })).json()).id}`;
    await (page === location.pathname ? refresh() : location.assign(page));
  } catch (error) {
    Object.assign(declined, { textContent: error.message, hidden: false });
  }
  button.ariaBusy = null;
}

addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.id === "again") document.getElementById("again-dialog").showModal();
  if (button?.dataset.post && !button.ariaBusy) post(button);
});

keepLive();
customElements.define("slice-viewer", SliceViewer);
