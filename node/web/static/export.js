// Saves the list as CSV. The page fetches it, since a form would leave the page, and with it an upload under way.

import { ask } from "./node.js";

/** `asked` gives the list's search and filters. */
export function takeExports(asked) {
  const [button, failure] = ["export", "export-failure"].map((id) => document.getElementById(id));
  button.addEventListener("click", async () => {
    const { before, limit, ...selection } = asked();
    [button.disabled, failure.hidden] = [true, true];
    try {
      save(await download(selection));
    } catch (error) {
      Object.assign(failure, { textContent: `Nothing was exported. ${error.message}`, hidden: false });
    } finally {
      button.disabled = false;
    }
  });
}

async function download(selection) {
  const response = await ask("/api/jobs.csv", { method: "POST", body: new URLSearchParams(selection) });
  return response.blob().catch(() => Promise.reject(new Error("The download broke off.")));
}

function save(content) {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: "pleura-jobs.csv" }).click();
  URL.revokeObjectURL(href);
}
