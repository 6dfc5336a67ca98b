// What stands around the slices: the legend, whose buttons lead to each part, and the volume along the slider.

import { DOUBT_COLOUR, colourOf } from "./slice-painter.js";

export const millilitres = (volumeMl) => (volumeMl < 1 ? "under 1 mL" : `${Math.round(volumeMl)} mL`);

/** Lists the findings, then the doubts, then the lungs. Gives the button of each part or doubt, in that order. */
export function drawLegend(list, { segments, doubts }, parts) {
  const buttons = new Map();
  const addEntry = (name, colour, places, prefix = "") => {
    const entry = list.appendChild(Object.assign(document.createElement("li"), { textContent: name }));
    entry.style.setProperty("--colour", colour);
    for (const place of places) {
      const text = place.segment ? prefix + millilitres(place.volume_ml) : "Show";
      const button = Object.assign(document.createElement("button"), { textContent: text, ariaLabel: `${name}: ${text}` });
      buttons.set(place, entry.appendChild(button));
    }
    return entry;
  };
  const addSegment = (segment) => {
    const own = parts.filter((part) => part.segment === segment);
    const removable = own.filter((part) => part.removable);
    // A lung's main part has no button, so a bare volume beside its name would read as the whole lung's.
    addEntry(segment.name, colourOf(segment), removable, removable.length < own.length ? "separate part, " : "");
  };
  segments.filter((segment) => segment.slice_ml).forEach(addSegment);
  for (const doubt of doubts) addEntry(doubt.name, DOUBT_COLOUR, [doubt]).className = "doubt";
  segments.filter((segment) => !segment.slice_ml).forEach(addSegment);
  return buttons;
}

/** Draws each abnormal finding's volume in the series' own slices, and returns their total in each. */
export function drawProfile(profile, { count, segments }) {
  let totalsMl = Array(count).fill(0);
  for (const segment of segments.filter((each) => each.slice_ml)) {
    const floor = totalsMl.map((ml, index) => [index, -ml]).reverse();
    totalsMl = totalsMl.map((ml, index) => ml + segment.slice_ml[index]);
    const area = profile.appendChild(document.createElementNS(profile.namespaceURI, "polygon"));
    area.setAttribute("points", [...totalsMl.map((ml, index) => [index, -ml]), ...floor].join(" "));
    area.setAttribute("fill", colourOf(segment));
  }
  const mostMl = Math.max(...totalsMl);
  profile.setAttribute("viewBox", [0, -mostMl, count - 1, mostMl].join(" "));
  return totalsMl;
}
