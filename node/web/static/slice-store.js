// Fetches the wanted slice of one plane and then its neighbours, and keeps those nearest to it.

import { IN_BACKGROUND, ask } from "./node.js";

const KEPT_BYTES = 64 * 2 ** 20;
const AHEAD = 10;
const AT_ONCE = 2;
const PATIENCE_MS = 60000;
export const RETRY_MS = 2000;

export class SliceStore {
  #kept = new Map();
  #errors = new Map();
  #loading = new Set();
  #closing = new AbortController();
  #wanted = 0;
  #retrying = null;

  /** `onChange` is given the index of each slice that arrives or fails. */
  constructor(path, plane, onChange) {
    Object.assign(this, { path, plane, onChange, size: plane.rows * plane.columns });
    this.most = Math.max(3, Math.floor(KEPT_BYTES / (3 * this.size)));
  }

  /** A slice has its `plane` and `index`, and for each pixel a value in `pixels` and a number in `parts`. */
  get(index) {
    return this.#kept.get(index);
  }

  errorOf(index) {
    return this.#errors.get(index);
  }

  /** After a failure, there is a pause in which only a slice that is wanted and has not failed is asked for. */
  want(index) {
    this.#wanted = index;
    if (this.#closing.signal.aborted || (this.#retrying && this.#errors.has(index))) return;
    const reach = this.#retrying ? 0 : Math.min(AHEAD, Math.floor((this.most - 1) / 2));
    for (let distance = 0; distance <= reach; distance++) {
      for (const each of [index + distance, index - distance]) {
        const isMissing = each >= 0 && each < this.plane.count && !this.#kept.has(each) && !this.#loading.has(each);
        if (isMissing && this.#loading.size < AT_ONCE) this.#load(each);
      }
    }
  }

  close() {
    this.#closing.abort();
  }

  async #load(index) {
    this.#loading.add(index);
    try {
      this.#kept.set(index, await this.#fetch(index));
      this.#errors.delete(index);
    } catch (error) {
      this.#errors.set(index, error);
      this.#retrying ??= setTimeout(() => this.#retry(), RETRY_MS);
    }
    this.#loading.delete(index);
    if (this.#closing.signal.aborted) return;
    const distance = (each) => Math.abs(each - this.#wanted);
    const nearestFirst = [...this.#kept.keys()].sort((one, other) => distance(one) - distance(other));
    for (const each of nearestFirst.slice(this.most)) this.#kept.delete(each);
    this.onChange(index);
    this.want(this.#wanted);
  }

  async #fetch(index) {
    const { path, plane, size } = this;
    const signal = AbortSignal.any([this.#closing.signal, AbortSignal.timeout(PATIENCE_MS)]);
    const headers = this.#errors.has(index) ? IN_BACKGROUND : {};
    const bytes = await (await ask(`${path}/${index}?plane=${plane.name}&parts=true`, { headers, signal })).arrayBuffer();
    return { plane, index, pixels: new Uint16Array(bytes, 0, size), parts: new Uint8Array(bytes, 2 * size) };
  }

  #retry() {
    this.#retrying = null;
    this.want(this.#wanted);
  }
}
