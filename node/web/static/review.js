// The review of review.html. Edits go into a draft, and the node gets them together when the reader saves or accepts.

import { Draft, keyOf } from "./draft.js";
import { act, showError } from "./job-actions.js";
import { ask } from "./node.js";
import { millilitres } from "./slice-legend.js";

const dialog = document.getElementById("reject-dialog");
const form = dialog.querySelector("form");
const panel = () => document.querySelector(".review");
const viewer = () => document.querySelector("slice-viewer");
const route = (name) => `/api/jobs/${panel().dataset.job}/${name}`;
const asJson = (content) => ({ headers: { "Content-Type": "application/json" }, body: JSON.stringify(content) });
const draft = () => new Draft(panel().dataset.draft);
const awaitsSlices = () => Boolean(draft().canUndo && viewer() && !viewer().parts);

/** The edits whose volumes were last asked for, and those volumes once they have come. */
let preview = {};

export function takeReview() {
  for (const event of ["refreshed", "opened", "pageshow"]) addEventListener(event, show);
  addEventListener("pick", ({ detail: part }) => pick(part));
  addEventListener("click", ({ target }) => {
    const id = target.closest(".review button")?.id;
    if (id === "reject") askForReason();
    if (id === "undo") edit((each) => each.undo());
    if (id === "accept" || id === "save") send(id === "accept");
  });
  form.addEventListener("submit", ({ submitter }) => submitter.value && reject(form.finding.value, form.reason.value));
  show();
}

/** As much of the draft as fits this result, which may not be the one that it was begun on. */
function fitting() {
  const { remove, reject } = draft().edits;
  const parts = [...(viewer()?.parts?.values() ?? [])];
  const names = parts.length ? [...form.querySelectorAll("[name=finding]")].map(({ value }) => value) : [];
  const reasons = Object.fromEntries(Object.entries(reject).filter(([name]) => names.includes(name)));
  const isRejected = (part) => part.segment.name in reasons;
  const picked = parts.filter((part) => part.removable && remove.includes(keyOf(part)) && !isRejected(part));
  const lines = [
    ...Object.entries(reasons).map(([name, reason]) => `${name} rejected: ${reason}`),
    ...picked.map((part) => `${part.segment.name}: ${millilitres(part.volume_ml)} removed`),
  ];
  const edits = { remove: picked.map(({ number }) => number), reject: reasons };
  return { edits, lines, removed: new Set([...picked, ...parts.filter(isRejected)]) };
}

/** Taking the last part of a finding away is a rejection, which needs a reason. */
function pick(part) {
  const { removed } = fitting();
  const left = [...viewer().parts.values()].filter((each) => each.segment === part.segment && !removed.has(each));
  if (removed.has(part)) edit((each) => each.restore(part));
  else if (left.length === 1) askForReason(part.segment.name);
  else edit((each) => each.remove(part));
}

function askForReason(name) {
  form.reset();
  const findings = [...form.querySelectorAll("[name=finding]")];
  for (const finding of findings) finding.checked ||= finding.value === name;
  dialog.showModal();
  if (findings.some(({ checked }) => checked)) form.reason.focus();
}

function reject(name, reason) {
  if (viewer()) edit((each) => each.reject(name, reason.trim()));
  else act(route("withdraw"), { body: new URLSearchParams({ reason: `${name} rejected: ${reason}` }) });
}

function edit(change) {
  showError("");
  change(draft());
  show();
}

function send(accept) {
  const [{ edits, lines }, saved] = [fitting(), draft()];
  const correction = { ...edits, accept, overrule: "accepted" in panel().dataset };
  if (lines.length) act(route("correct"), asJson(correction), () => saved.clear());
  else act(route("accept"), {}, () => saved.clear());
}

/** Brings the page in line with the draft. A live refresh may have replaced any part of it. */
function show() {
  if (!panel()) return;
  const { edits, lines, removed } = fitting();
  const [isEditable, isAccepted] = ["editable", "accepted"].map((name) => name in panel().dataset);
  viewer()?.showDraft(removed, isEditable);
  showLines(lines);
  showVolumes(lines.length ? edits : null);
  if (!isEditable) return;
  const [accept, save] = ["accept", "save"].map((id) => document.getElementById(id));
  accept.hidden = isAccepted && !lines.length;
  accept.disabled = awaitsSlices(); // It would pass over the draft.
  accept.firstElementChild.textContent = lines.length ? "Save and accept" : "Accept";
  save.hidden = !lines.length;
}

function showLines(lines) {
  const notice = document.getElementById("draft");
  const list = notice.querySelector("ul");
  const shown = lines.length ? lines : [awaitsSlices() ? "It shows once the slices have come." : "No changes"];
  notice.hidden = !lines.length && !(draft().canUndo && viewer() && "editable" in panel().dataset);
  if (list.textContent === shown.join("")) return; // A screen reader would read it out again.
  list.replaceChildren(...shown.map((line) => Object.assign(document.createElement("li"), { textContent: line })));
}

async function showVolumes(edits) {
  const key = edits && JSON.stringify([route(""), edits]);
  if (key !== preview.key) {
    const own = (preview = { key, volumes: edits ? preview.volumes : null });
    try {
      if (edits) own.volumes = await (await ask(route("preview"), { method: "POST", ...asJson(edits) })).json();
    } catch (error) {
      Object.assign(own, { key: undefined, volumes: null }); // The next refresh asks again.
      showError(`The draft's volumes are missing. ${error.message}`);
    }
  }
  document.body.classList.toggle("drafting", Boolean(preview.volumes));
  for (const cell of document.querySelectorAll(".findings [data-segment]")) {
    const volume = preview.volumes?.[cell.dataset.segment];
    cell.classList.toggle("outdated", Boolean(volume));
    const replacement = cell.querySelector("ins");
    if (replacement && replacement.textContent !== (volume?.words ?? "")) replacement.textContent = volume?.words ?? "";
  }
}
