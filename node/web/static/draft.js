// A reader's unsaved edits of one series. The tab keeps them, through a reload and on the result that replaces this one.

const NO_EDITS = { remove: [], reject: {} };

/** A part's number changes when another reader removes one, and this does not. */
export const keyOf = (part) => [part.label, part.volume_ml, ...part.at_mm].join();

export class Draft {
  #name;
  #steps;

  constructor(name) {
    this.#name = `draft ${name}`;
    this.#steps = JSON.parse(sessionStorage.getItem(this.#name)) ?? [];
  }

  /** `remove` lists the keys of parts, and `reject` has a reason for the name of each segment. */
  get edits() {
    return this.#steps.at(-1) ?? NO_EDITS;
  }

  get canUndo() {
    return this.#steps.length > 0;
  }

  remove(part) {
    this.#add({ remove: [...this.edits.remove, keyOf(part)] });
  }

  /** Restoring a part of a rejected finding takes the rejection back. */
  restore(part) {
    const { [part.segment.name]: _, ...reject } = this.edits.reject;
    this.#add({ remove: this.edits.remove.filter((key) => key !== keyOf(part)), reject });
  }

  reject(name, reason) {
    this.#add({ reject: { ...this.edits.reject, [name]: reason } });
  }

  undo() {
    this.#keep(this.#steps.slice(0, -1));
  }

  clear() {
    this.#keep([]);
  }

  #add(change) {
    this.#keep([...this.#steps, { ...this.edits, ...change }]);
  }

  #keep(steps) {
    this.#steps = steps;
    if (steps.length) sessionStorage.setItem(this.#name, JSON.stringify(steps));
    else sessionStorage.removeItem(this.#name);
  }
}
