// Sends a dropped or chosen folder, zip or files to the node, a few files at a time.

import { ask } from "./node.js";

const AT_ONCE = 3;

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const byId = (id) => document.getElementById(id);

/** `showJobs` is given what to search for. */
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
    upload([...target.files]);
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
      files.push(await new Promise((resolve, reject) => entry.file(resolve, reject)));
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
    for (const file of waiting) {
      if (failure) return;
      try {
        report.add(file, await sendOne(file, report.maxMb));
      } catch (error) {
        report.failure = failure = error.message;
      }
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, sender));
}

/** A fault of the file's own skips it. Any other is thrown, and stops the rest. */
async function sendOne(file, maxMb) {
  const skip = (reason) => ({ taken: 0, skipped: { [reason]: 1 }, studies: [], isRefused: true });
  if (file.size > maxMb * 2 ** 20) return skip(`larger than ${maxMb} MB`);
  try {
    return await (await ask("/api/uploads", { method: "POST", body: file })).json();
  } catch (error) {
    if (![400, 413].includes(error.status)) throw error;
    return skip(error.message.replace(/\.$/, ""));
  }
}

class Report {
  constructor(panel, showJobs) {
    this.panel = panel;
    this.maxMb = Number(panel.dataset.maxMb);
    [this.title, this.progress, this.lines, this.showButton] = ["strong", "progress", "ul", "[data-show]"].map((part) =>
      panel.querySelector(part),
    );
    this.showButton.addEventListener("click", () => showJobs([...this.studies][0]));
    panel.querySelector("[data-dismiss]").addEventListener("click", () => (panel.hidden = true));
  }

  begin() {
    Object.assign(this, { taken: 0, skipped: new Map(), studies: new Set(), isSending: true });
    Object.assign(this, { failure: null, hasRefusal: false });
    this.progress.value = 0;
    this.show("busy", "Looking through the folder…");
  }

  expect(files) {
    this.progress.max = files.reduce((sum, file) => sum + file.size, this.progress.value + 1);
    this.show("busy", `Sending ${counted(files.length, "file")}. Keep this page open.`);
  }

  add(file, { taken, skipped, studies, isRefused }) {
    this.hasRefusal ||= isRefused;
    this.progress.value += file.size;
    this.taken += taken;
    for (const [reason, count] of Object.entries(skipped)) this.skipped.set(reason, (this.skipped.get(reason) ?? 0) + count);
    for (const uid of studies) this.studies.add(uid);
  }

  end() {
    this.isSending = false;
    const images = counted(this.taken, "DICOM file");
    const lines = [...this.skipped].map(([reason, count]) => `Skipped ${counted(count, "file")}: ${reason}.`);
    if (this.failure) {
      this.show("bad", `Stopped after ${images}. ${this.failure}`, [...lines, "Send it all again; nothing is doubled."]);
    } else if (this.taken) {
      const tone = this.hasRefusal ? "warn" : "good";
      this.show(tone, `The node has taken ${images}.`, [...lines, "Images that it has had before give no new job."]);
    } else {
      this.show("warn", "No DICOM file was taken.", lines);
    }
  }

  show(tone, title, lines = []) {
    Object.assign(this.panel, { hidden: false, className: `notice ${tone}` });
    this.title.textContent = title;
    this.lines.replaceChildren(...lines.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
    this.progress.hidden = !this.isSending;
    this.showButton.parentElement.hidden = this.isSending;
    this.showButton.hidden = this.studies.size !== 1;
  }
}
