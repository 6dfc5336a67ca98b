// Keeps a page current: fetches it again, and replaces each [data-live] part that has changed. Then it fires
// "refreshed" on the window.

import { IN_BACKGROUND, ask } from "./node.js";

const PAUSE_MS = 2000;
const PATIENCE_MS = 15000;
const TO_COPY_MS = 10000;

const shown = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));
const connection = document.getElementById("connection");
let currentAt = new Date();
let selectedAt = 0;
let options = () => ({});
let timer, pending;

/** `request` gives the options of each fetch. */
export function keepLive(request = options) {
  options = request;
  localiseTimes(document);
  document.addEventListener("visibilitychange", () => refresh());
  document.addEventListener("selectionchange", () => (selectedAt = Date.now()));
  timer = setTimeout(refresh, PAUSE_MS, { inBackground: true });
}

export async function refresh({ inBackground = false } = {}) {
  clearTimeout(timer);
  pending?.abort();
  if (document.hidden) return;
  const own = (pending = new AbortController());
  try {
    const signal = AbortSignal.any([own.signal, AbortSignal.timeout(PATIENCE_MS)]);
    const headers = inBackground ? IN_BACKGROUND : {};
    const response = await ask(location.pathname, { ...options(), headers, signal });
    update(new DOMParser().parseFromString(await response.text(), "text/html"), inBackground);
    currentAt = new Date();
    connection.textContent = "";
  } catch (error) {
    if (own.signal.aborted) return;
    const text = `${error.message} This page is as of ${localTime(currentAt).slice(11)}, and will catch up by itself.`;
    if (connection.textContent !== text) connection.textContent = text;
  }
  timer = setTimeout(refresh, PAUSE_MS, { inBackground: true });
}

function update(page, inBackground) {
  const focusedId = document.activeElement.id;
  for (const [id, before] of shown) {
    const [part, fresh] = [document, page].map((each) => each.getElementById(id));
    if (fresh.innerHTML === before || (inBackground && isBeingCopied(part))) continue;
    shown.set(id, fresh.innerHTML);
    part.replaceChildren(...fresh.childNodes);
    localiseTimes(part);
  }
  dispatchEvent(new Event("refreshed"));
  if (focusedId && document.activeElement === document.body) {
    document.getElementById(focusedId)?.focus({ preventScroll: true });
  }
}

/** Only for a while: text stays selected long after it was copied, and the page must not stand still. */
function isBeingCopied(part) {
  return Date.now() - selectedAt < TO_COPY_MS && !getSelection().isCollapsed && getSelection().containsNode(part, true);
}

function localiseTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    time.textContent = localTime(new Date(time.dateTime)).slice(0, time.textContent.length);
  }
}

function localTime(moment) {
  return new Date(moment - moment.getTimezoneOffset() * 60000).toISOString().slice(0, 19).replace("T", " ");
}
