// Fetches the wanted slice first and then its neighbours, and keeps those nearest to it.

import { ask } from "./node.js";

const KEPT_BYTES = 64 * 2 ** 20;
const AHEAD = 10;
const AT_ONCE = 2;

export class SliceStore {
  #kept = new Map();
  #loading = new Set();
  #wanted = 0;

  /** `onSlice` is given the index of each slice that arrives. */
  constructor(path, guide, { onSlice, onError }) {
    Object.assign(this, { path, onSlice, onError, count: guide.count });
    this.most = Math.max(3, Math.floor(KEPT_BYTES / (2 * guide.rows * guide.columns)));
  }

  get(index) {
    return this.#kept.get(index);
  }

  want(index) {
    this.#wanted = index;
    const reach = Math.min(AHEAD, Math.floor((this.most - 1) / 2));
    for (let distance = 0; distance <= reach; distance++) {
      for (const each of [index + distance, index - distance]) {
        const isMissing = each >= 0 && each < this.count && !this.#kept.has(each) && !this.#loading.has(each);
        if (isMissing && this.#loading.size < AT_ONCE) this.#load(each);
      }
    }
  }

  async #load(index) {
    this.#loading.add(index);
    try {
      this.#kept.set(index, new Uint16Array(await (await ask(`${this.path}/${index}`)).arrayBuffer()));
    } catch (error) {
      return this.onError(error);
    } finally {
      this.#loading.delete(index);
    }
    const distance = (each) => Math.abs(each - this.#wanted);
    const nearestFirst = [...this.#kept.keys()].sort((one, other) => distance(one) - distance(other));
    for (const each of nearestFirst.slice(this.most)) this.#kept.delete(each);
    this.onSlice(index);
    this.want(this.#wanted);
  }
}
