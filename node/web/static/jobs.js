// The list of jobs. What is asked is kept in the history's state and not in the URL, since it may be a patient's name.
// The tab's storage has it too, for the links to `/?resume`.

import { takeExports } from "./export.js";
import { keepLive, refresh } from "./live.js";
import { takeUploads } from "./upload.js";

const TYPING_MS = 150;

const form = document.getElementById("filters");
const list = document.getElementById("list");
const { search } = form.elements;
const query = new URLSearchParams(location.search);
let asked = Object.fromEntries([...query, ...new FormData(form)]);
let typing;

function remember(changes) {
  asked = { ...asked, before: "", ...changes };
  // The states stay in the URL, since the node must draw a tab for those that a link chose.
  history.replaceState(asked, "", asked.state ? `/?state=${asked.state}` : "/");
  sessionStorage.setItem("list", JSON.stringify(asked));
}

function show(changes) {
  remember(changes);
  return refresh();
}

function fillIn(values) {
  for (const [name, value] of Object.entries(values)) {
    if (form.elements[name]) form.elements[name].value = value;
  }
  return show(values);
}

function clearFilters(kept) {
  const blanks = [...new FormData(form).keys(), "upload"].map((name) => [name, ""]);
  fillIn({ ...Object.fromEntries(blanks), ...kept });
}

async function resume(values) {
  if (query.has("resume") && ![...form.elements.state].some((tab) => tab.value === values.state)) {
    remember(values);
    return location.reload(); // The node draws the missing tab from the URL.
  }
  list.style.visibility = "hidden"; // Its rows are not those that were asked for.
  await fillIn(values);
  list.style.visibility = "";
}

form.addEventListener("input", ({ target }) => {
  remember({ [target.name]: target.value, ...(target === search && { upload: "" }) }); // A search is of all jobs.
  clearTimeout(typing);
  typing = setTimeout(refresh, TYPING_MS);
});

form.addEventListener("submit", (event) => event.preventDefault());

list.addEventListener("click", async ({ target }) => {
  if (target.matches("[data-before]")) {
    await show({ before: target.dataset.before });
    scrollTo({ top: 0 });
    list.querySelector("tbody a")?.focus({ preventScroll: true });
  } else if (target.matches("[data-clear]")) {
    clearFilters({ search: search.value });
    search.focus();
  } else if (!target.closest("a") && getSelection().isCollapsed) {
    target.closest("tbody")?.querySelector("a").click();
  }
});

addEventListener("keydown", (event) => {
  const { key, target } = event;
  const stops = [search, ...list.querySelectorAll("a")];
  let next;
  if (key === "/" && !target.matches("input[type=search], input[type=date], select")) next = search;
  if (stops.includes(target)) next ??= stops[stops.indexOf(target) + { ArrowDown: 1, ArrowUp: -1 }[key]];
  if (!next) return;
  event.preventDefault();
  next.focus();
});

keepLive(() => ({ method: "POST", body: new URLSearchParams(asked) }));
takeExports(() => asked);
if (document.getElementById("upload")) takeUploads((upload) => clearFilters({ upload }));
const earlier = history.state ?? (query.has("resume") && JSON.parse(sessionStorage.getItem("list")));
if (earlier) resume(earlier);
else remember({ before: asked.before ?? "" });
