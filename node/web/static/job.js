// A job's page and its buttons.

import "./impression.js";
import { act } from "./job-actions.js";
import { keepLive } from "./live.js";
import { takeReview } from "./review.js";
import { takeShortcuts } from "./shortcuts.js";
import { SliceViewer } from "./slice-viewer.js";

addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.id === "again") document.getElementById("again-dialog").showModal();
  if (button?.dataset.post) act(button.dataset.post);
});

keepLive();
customElements.define("slice-viewer", SliceViewer);
takeShortcuts();
takeReview();
