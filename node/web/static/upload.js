// Sends a dropped or chosen folder, zip or files to the node, a few files at a time.

import { ask } from "./node.js";
import { Report } from "./upload-report.js";

const AT_ONCE = 3;

const byId = (id) => document.getElementById(id);

/** `showJobs` is given the ID of an upload. */
export function takeUploads(showJobs) {
  const report = new Report(byId("upload"), showJobs);
  const dialog = byId("upload-dialog");
  let queue = Promise.resolve();
  // What is dropped meanwhile joins the same report, or it would wipe out the word of what went wrong before it.
  const upload = async (files) => {
    dialog.close();
    if (!report.isSending) report.begin();
    const own = (queue = queue.then(() => send(files, report)));
    await own;
    if (own === queue) report.end();
  };

  byId("upload-open").addEventListener("click", () => dialog.showModal());
  dialog.addEventListener("click", ({ target }) => byId(target.dataset.choose)?.click());
  dialog.addEventListener("change", ({ target }) => {
    upload([...target.files].map((file) => ({ file, path: file.webkitRelativePath || file.name })));
    target.value = "";
  });

  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      byId("drop").hidden = type !== "dragover";
      if (type === "drop") upload(filesIn([...event.dataTransfer.items].map((item) => item.webkitGetAsEntry())));
    });
  }
  addEventListener("beforeunload", (event) => report.isSending && event.preventDefault());
}

async function filesIn(entries) {
  const files = [];
  for (const entry of entries.filter(Boolean)) {
    if (entry.isFile) {
      const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
      files.push({ file, path: entry.fullPath.slice(1) });
      continue;
    }
    const reader = entry.createReader();
    let batch; // A folder is listed a hundred entries at a time.
    while ((batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length) {
      for (const file of await filesIn(batch)) files.push(file);
    }
  }
  return files;
}

async function send(found, report) {
  let files;
  try {
    files = await found;
  } catch {
    report.failure = "The folder can't be read.";
    return;
  }
  report.expect(files);
  const waiting = files.values();
  let failure;
  const sender = async () => {
    for (const { file, path } of waiting) {
      if (failure) return;
      try {
        report.add(file, path, await sendOne(file, report));
      } catch (error) {
        report.failure = failure = error.message;
      }
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, sender));
}

/** A fault of the file's own leaves it out. Any other is thrown, and stops the rest. */
async function sendOne(file, { id, maxMb }) {
  const leaveOut = (advice) => ({ taken: 0, left_out: [{ files: [""], advice, may_hold_images: true }] });
  if (file.size > maxMb * 2 ** 20) return leaveOut(`It is larger than ${maxMb} MB; unpack or split it first.`);
  try {
    return await (await ask(`/api/uploads?upload=${id}`, { method: "POST", body: file })).json();
  } catch (error) {
    if (![400, 413].includes(error.status)) throw error;
    return leaveOut(error.message);
  }
}
