// The <slice-viewer> of slices.html. It fires "opened" once it knows its parts, and "pick" when a reader chooses one.

import { IN_BACKGROUND, ask } from "./node.js";
import { SliceCamera } from "./slice-camera.js";
import { listenToGestures } from "./slice-gestures.js";
import { drawLegend, drawProfile, millilitres } from "./slice-legend.js";
import { SlicePainter, huOf } from "./slice-painter.js";
import { SlicePlane } from "./slice-plane.js";
import { RETRY_MS, SliceStore } from "./slice-store.js";

export class SliceViewer extends HTMLElement {
  #listening = new AbortController();
  #removed = new Set();
  #shown = null;
  #pointer = null;
  #selected = null;

  connectedCallback() {
    [this.canvas, this.slider, this.status] = ["canvas", "[type=range]", ".stage p"].map((part) => this.querySelector(part));
    this.#open();
  }

  disconnectedCallback() {
    this.#listening.abort();
    this.store?.close();
  }

  /** Shows which parts a draft removes, and whether the reader may pick parts. */
  showDraft(removed, isEditable) {
    this.#removed = removed;
    this.toggleAttribute("editable", isEditable);
    this.#redraw();
  }

  async #open(headers = {}) {
    try {
      this.guide = await (await ask(this.getAttribute("src"), { headers })).json();
    } catch (error) {
      this.status.textContent = error.message;
      return setTimeout(() => this.isConnected && this.#open(IN_BACKGROUND), RETRY_MS);
    }
    if (!this.isConnected) return;
    const { guide } = this;
    const withSegment = (part) => ({ ...part, segment: guide.segments.find(({ label }) => label === part.label) });
    this.parts = new Map(guide.parts.map((part) => [part.number, withSegment(part)]));
    this.places = drawLegend(this.querySelector(".key ul"), guide, [...this.parts.values()]);
    this.painter = new SlicePainter(this.canvas, guide, this.parts);
    this.#listen();
    this.#begin(drawProfile(this.querySelector(".scrubber svg"), guide));
    this.dispatchEvent(new Event("opened", { bubbles: true }));
  }

  /** Begins at the slice with the most fluid and gas, or else at a doubt, or else in the middle. */
  #begin(abnormalMl) {
    const { plane, count, doubts, parts } = this.guide;
    const fullest = abnormalMl.some(Boolean) ? abnormalMl.indexOf(Math.max(...abnormalMl)) : null;
    const findings = [...this.parts.values()].filter((part) => part.segment.slice_ml);
    const [foremost] = [...findings.sort((one, other) => other.volume_ml - one.volume_ml), ...doubts, ...parts];
    this.camera = new SliceCamera(this.canvas, foremost.at_mm);
    this.querySelector(`[name=plane][value=${plane}]`).checked = true;
    this.#choosePlane(plane);
    this.#go(fullest ?? doubts[0]?.slice ?? Math.floor(count / 2));
  }

  #listen() {
    const withSlice = (change) => (...values) => {
      if (this.#shown) change(this.#shown, ...values);
      this.#redraw();
    };
    const magnify = withSlice((...values) => this.camera.magnify(...values));
    listenToGestures(this, this.canvas, this.#listening.signal, {
      step: (slices) => this.#go(this.slider.valueAsNumber + slices),
      pan: withSlice((...values) => this.camera.pan(...values)),
      magnify,
      point: (pointer) => this.#point(pointer),
      pick: (pointer) => this.#pick(this.#probe(pointer)?.part),
    });
    this.addEventListener("input", ({ target }) => (target.name === "plane" ? this.#turn(target.value) : this.#go()));
    this.addEventListener("click", ({ target, detail }) => {
      const { zoom, onward, action } = target.closest("button")?.dataset ?? {};
      if (zoom) magnify(Number(zoom));
      if (onward) this.#jumpOnward(Number(onward));
      if (action === "pick") this.#pick(this.#selected);
      // After the pointer or a shortcut has worked a control, the arrow keys belong to the slices.
      if (detail || !this.matches(":focus-within")) this.slider.focus({ preventScroll: true, focusVisible: false });
    });
    for (const [place, button] of this.places) button.addEventListener("click", () => this.#jump(place));
    for (const controls of this.querySelectorAll("fieldset")) controls.disabled = false;
    new ResizeObserver(() => this.#redraw()).observe(this.canvas);
  }

  #choosePlane(name) {
    this.plane = new SlicePlane(name, this.guide.planes[name]);
    this.store?.close();
    this.store = new SliceStore(this.getAttribute("src"), this.plane, (index) => this.#approach(index));
    Object.assign(this.slider, { max: this.plane.count - 1, disabled: false });
    this.classList.toggle("reformatted", name !== this.guide.plane);
  }

  /** The new plane goes through what the pointer is on, or else through the place of interest in the present slice. */
  #turn(name) {
    const index = this.slider.valueAsNumber;
    const pixel = this.#probe(this.#pointer)?.pixel ?? this.plane.pixelAt(index, this.camera.point);
    // A slice between two of the source's is only the nearest to the place, and must not move it.
    const isElsewhere = this.#pointer || index !== this.plane.nearestSlice(this.camera.point);
    if (isElsewhere) this.camera.point = this.plane.pointAt(index, pixel);
    this.#choosePlane(name);
    this.#go(this.plane.nearestSlice(this.camera.point));
  }

  #jump(place) {
    this.#selected = place;
    this.camera.point = place.at_mm;
    this.#go(this.plane.nearestSlice(place.at_mm));
  }

  #jumpOnward(way) {
    const places = [...this.places.keys()];
    const from = this.#selected ? places.indexOf(this.#selected) : Math.min(0, -way);
    if (places.length) this.#jump(places.at((from + way) % places.length));
  }

  #pick(part) {
    if (!this.#mayPick(part)) return;
    this.#selected = part;
    this.dispatchEvent(new CustomEvent("pick", { detail: part, bubbles: true }));
  }

  #mayPick(part) {
    return part?.removable && this.hasAttribute("editable") && this.querySelector("[name=overlay]").checked;
  }

  #go(index = this.slider.valueAsNumber) {
    this.slider.value = index;
    this.slider.ariaValueText = `${this.slider.valueAsNumber + 1} of ${this.plane.count}`;
    this.store.want(this.slider.valueAsNumber);
    this.#approach(this.slider.valueAsNumber);
  }

  /** Shows a slice that is at hand, unless one nearer to the wanted is shown. The notes are always the shown one's. */
  #approach(index) {
    const [wanted, slice] = [this.slider.valueAsNumber, this.store.get(index)];
    const distance = (each) => (each?.plane === this.plane ? Math.abs(each.index - wanted) : Infinity);
    if (slice && distance(slice) <= distance(this.#shown)) this.#shown = slice;
    const [isWaiting, error] = [distance(this.#shown) > 0, this.store.errorOf(wanted)];
    const waiting = error ? `${error.message} Trying slice ${wanted + 1} again…` : `Loading slice ${wanted + 1}…`;
    this.status.textContent = isWaiting ? waiting : "";
    this.#redraw();
  }

  #point(pointer) {
    const before = this.#probe(this.#pointer)?.part;
    this.#pointer = pointer;
    if (this.#probe(pointer)?.part === before) this.#describePixel();
    else this.#redraw();
  }

  /** What lies at a point of the canvas, if the wanted slice is shown and reaches it. */
  #probe(pointer) {
    if (!pointer || !this.#shown || this.status.textContent) return null;
    const { plane: { rows, columns }, pixels, parts } = this.#shown;
    const pixel = this.camera.pixelAt(this.#shown, pointer);
    if (pixel.x < 0 || pixel.y < 0 || pixel.x >= columns || pixel.y >= rows) return null;
    const at = Math.floor(pixel.y) * columns + Math.floor(pixel.x);
    return { pixel, hu: huOf(pixels[at]), part: this.parts.get(parts[at]) };
  }

  /** The buttons follow at once, since the next key may come before the next frame. */
  #redraw() {
    if (this.places) this.#markPlaces();
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.isConnected && this.#shown && this.#draw());
  }

  #draw() {
    const { level, width } = this.querySelector("[name=window]:checked").dataset;
    const overlay = this.querySelector("[name=overlay]").checked;
    const under = this.#probe(this.#pointer)?.part;
    const look = { level: Number(level), width: Number(width), overlay, removed: this.#removed };
    const marked = [this.#selected, this.#mayPick(under) && under];
    this.painter.paint(this.#shown, this.camera.placement(this.#shown), { ...look, marked });

    const { plane: { name, count, markers }, index } = this.#shown;
    const source = name === this.guide.plane ? `Image ${this.guide.image_numbers[index]}` : "Reformatted";
    for (const marker of this.querySelectorAll("[data-marker]")) marker.textContent = markers[marker.dataset.marker];
    this.#note("slice", `${name[0].toUpperCase()}${name.slice(1)} ${index + 1} of ${count}\n${source}`);
    this.#note("window", `W ${width}  C ${level}`);
    this.#note("zoom", `${Math.round(100 * this.camera.zoom)}%`);
    this.#describePixel();
  }

  #describePixel() {
    const { hu, part } = this.#probe(this.#pointer) ?? {};
    const offer = this.#mayPick(part) && `Click to ${this.#verb(part).toLowerCase()} this part: ${millilitres(part.volume_ml)}`;
    this.#note("pixel", hu === undefined ? "" : [offer, part?.segment.name, `${hu} HU`].filter(Boolean).join("\n"));
    this.canvas.style.cursor = offer ? "pointer" : "";
  }

  #markPlaces() {
    for (const [place, button] of this.places) {
      button.ariaCurrent = place === this.#selected ? "true" : null;
      button.classList.toggle("removed", this.#removed.has(place));
    }
    const pick = this.querySelector("[data-action=pick]");
    pick.disabled = !this.#mayPick(this.#selected);
    pick.firstElementChild.textContent = this.#verb(this.#selected);
  }

  #verb(part) {
    return this.#removed.has(part) ? "Restore" : "Remove";
  }

  #note(name, text) {
    this.querySelector(`[data-note=${name}]`).textContent = text;
  }
}
