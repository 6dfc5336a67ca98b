// The notice of an upload: how far it is, what the node took, and each file that it left out, with what to do.

import { element } from "./element.js";

const NAMES_IN_LINE = 5;

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const randomId = () => [...crypto.getRandomValues(new Uint32Array(2))].map((part) => part.toString(16)).join("");

export class Report {
  constructor(panel, showJobs) {
    Object.assign(this, { panel, showJobs, maxMb: Number(panel.dataset.maxMb) });
    [this.title, this.progress, this.lines, this.showButton] = ["strong", "progress", "ul", "[data-show]"].map((part) =>
      panel.querySelector(part),
    );
    this.showButton.addEventListener("click", () => showJobs(this.id));
    panel.querySelector("[data-dismiss]").addEventListener("click", () => (panel.hidden = true));
  }

  begin() {
    Object.assign(this, { id: randomId(), taken: 0, leftOut: new Map(), isSending: true });
    Object.assign(this, { failure: null, mayLackImages: false });
    this.progress.value = 0;
    this.show("busy", "Looking through the folder…");
  }

  expect(files) {
    this.progress.max = files.reduce((sum, { file }) => sum + file.size, this.progress.value + 1);
    this.show("busy", `Sending ${counted(files.length, "file")}. Keep this page open.`);
  }

  /** The list turns to the upload's jobs with its first image, so that it interrupts nothing that is begun later. */
  add(file, path, { taken, left_out }) {
    if (taken && !this.taken) this.showJobs(this.id);
    this.taken += taken;
    this.progress.value += file.size;
    for (const { files, reason, advice, may_hold_images } of left_out) {
      const cause = (reason ? `${reason[0].toUpperCase()}${reason.slice(1)}. ${advice}` : advice).replaceAll("`", "");
      if (!this.leftOut.has(cause)) this.leftOut.set(cause, []);
      for (const member of files) this.leftOut.get(cause).push(member ? `${member} in ${path}` : path);
      this.mayLackImages ||= may_hold_images;
    }
  }

  end() {
    this.isSending = false;
    const images = counted(this.taken, "DICOM file");
    const lines = [...this.leftOut].map(([cause, names]) => leftOutLine(cause, names));
    if (this.failure) {
      const advice = element("li", "Send it all again; nothing is doubled.");
      this.show("bad", `Stopped after ${images}. ${this.failure}`, [...lines, advice]);
    } else if (this.taken) {
      this.show(this.mayLackImages ? "warn" : "good", `The node has taken ${images}.`, lines);
    } else {
      this.show("warn", "No DICOM file was taken.", lines);
    }
  }

  show(tone, title, lines = []) {
    Object.assign(this.panel, { hidden: false, className: `notice ${tone}` });
    this.title.textContent = title;
    this.lines.replaceChildren(...lines);
    this.progress.hidden = !this.isSending;
    this.showButton.parentElement.hidden = this.isSending;
    this.showButton.hidden = !this.taken;
  }
}

function leftOutLine(cause, names) {
  names.sort(new Intl.Collator(undefined, { numeric: true }).compare);
  if (names.length <= NAMES_IN_LINE) return element("li", "Left out ", element("b", names.join(", ")), `: ${cause}`);
  const details = element("details", element("summary", "Their names"), element("p", names.join("\n")));
  return element("li", "Left out ", element("b", counted(names.length, "file")), `: ${cause}`, details);
}
