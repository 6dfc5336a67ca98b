// The list of jobs. What is asked is kept in the history's state and not in the URL, since it may be a patient's name.

import { keepLive, refresh } from "./live.js";
import { takeUploads } from "./upload.js";

const TYPING_MS = 150;

const form = document.getElementById("filters");
const list = document.getElementById("list");
const { search } = form.elements;
let asked = Object.fromEntries([...new URLSearchParams(location.search), ...new FormData(form)]);
let typing;

function remember(changes) {
  asked = { ...asked, before: "", ...changes };
  // The states stay in the URL, since the node must draw a tab for those that a link chose.
  history.replaceState(asked, "", asked.state ? `/?state=${asked.state}` : "/");
}

function show(changes) {
  remember(changes);
  return refresh();
}

function fillIn(values) {
  for (const [name, value] of Object.entries(values)) {
    if (form.elements[name]) form.elements[name].value = value;
  }
  show(values);
}

function clearFilters(text = search.value) {
  fillIn({ search: text, state: "", fluid: "", review: "", since: "", until: "" });
}

form.addEventListener("input", ({ target }) => {
  remember({ [target.name]: target.value });
  clearTimeout(typing);
  typing = setTimeout(refresh, TYPING_MS);
});

form.addEventListener("submit", (event) => event.preventDefault());

document.getElementById("export-form").addEventListener("formdata", ({ formData }) => {
  const { before, limit, ...selection } = asked;
  for (const field of Object.entries(selection)) formData.set(...field);
});

list.addEventListener("click", async ({ target }) => {
  if (target.matches("[data-before]")) {
    await show({ before: target.dataset.before });
    scrollTo({ top: 0 });
    list.querySelector("tbody a")?.focus({ preventScroll: true });
  } else if (target.matches("[data-clear]")) {
    clearFilters();
    search.focus();
  } else if (!target.closest("a") && getSelection().isCollapsed) {
    target.closest("tbody tr")?.querySelector("a").click();
  }
});

addEventListener("keydown", (event) => {
  const { key, target } = event;
  const stops = [search, ...list.querySelectorAll("tbody a")];
  let next;
  if (key === "/" && !target.matches("input[type=search], input[type=date], select")) next = search;
  if (stops.includes(target)) next ??= stops[stops.indexOf(target) + { ArrowDown: 1, ArrowUp: -1 }[key]];
  if (!next) return;
  event.preventDefault();
  next.focus();
});

keepLive(() => ({ method: "POST", body: new URLSearchParams(asked) }));
if (history.state) fillIn(history.state);
if (document.getElementById("upload")) takeUploads(clearFilters);
