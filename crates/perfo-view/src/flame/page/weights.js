// What the chosen samples add up to: by stack, by function and by line.

/** @import { Measure, Profile, Samples, Stacks } from "./data.js" */

/**
 * @typedef {object} Choice
 * @property {Measure} measure
 * @property {(thread: number) => boolean} admits
 * @property {[number, number] | null} range
 *
 * @typedef {{self: Float64Array, total: Float64Array}} Sums
 *
 * @typedef {object} Weights
 * @property {number} count The number of samples.
 * @property {Sums} main By stack.
 * @property {Sums | null} other By stack: the baseline if there is one, or else the part spent waiting.
 */

/**
 * Calls `visit` with the index of each sample that is chosen.
 * @param {Profile} profile
 * @param {Samples} samples
 * @param {Choice} choice
 * @param {(index: number) => void} visit
 */
export function eachChosen(profile, { time, thread, event }, { measure, admits, range }, visit) {
  const threads = profile.threads.map((_, index) => admits(index));
  const [from, to] = range ?? [0, Infinity];
  for (let i = 0; i < time.length && time[i] <= to; i++) {
    if (time[i] >= from && threads[thread[i]] && measure.events.includes(event[i])) visit(i);
  }
}

/**
 * @param {Profile} profile
 * @param {Choice} choice
 * @returns {Weights}
 */
export function weigh(profile, choice) {
  const { samples, baseline, stacks } = profile;
  /** @type {(from: Samples, chosen: Choice, onlyWaiting?: boolean) => Sums & {count: number}} */
  const sum = (from, chosen, onlyWaiting) => {
    const self = new Float64Array(stacks.parent.length);
    let count = 0;
    eachChosen(profile, from, chosen, (index) => {
      if (onlyWaiting && !from.isWaiting[index]) return;
      self[from.stack[index]] += from.period[index];
      count++;
    });
    const total = self.slice();
    for (let stack = total.length - 1; stack > 0; stack--) total[stacks.parent[stack]] += total[stack];
    return { self, total, count };
  };

  const main = sum(samples, choice);
  let other = null;
  if (baseline) {
    // Two runs share the names of their threads, but neither ids nor times.
    const names = new Set(profile.threads.filter((_, index) => choice.admits(index)).map(({ name }) => name));
    other = sum(baseline, { ...choice, admits: (index) => names.has(profile.threads[index].name), range: null });
  } else if (choice.measure.waits) {
    other = sum(samples, choice, true);
  }
  return { count: main.count, main, other };
}

/**
 * Marks the stacks whose key is not also that of a caller, so that recursion counts once.
 * @param {Stacks} stacks
 * @param {Uint32Array} keys For each stack.
 * @param {number} keyCount
 */
export function outermost({ parent, firstChild, nextSibling }, keys, keyCount) {
  const marks = new Uint8Array(keys.length);
  const open = new Uint32Array(keyCount);
  let stack = firstChild[0];
  while (stack) {
    marks[stack] = Number(open[keys[stack]]++ === 0);
    let next = firstChild[stack];
    for (; !next && stack; stack = parent[stack]) {
      open[keys[stack]]--;
      next = nextSibling[stack];
    }
    stack = next;
  }
  return marks;
}

/** Adds up sums by stack under a key, such as the function or the frame. */
export class Grouping {
  /**
   * @param {Stacks} stacks
   * @param {Uint32Array} keys For each stack.
   * @param {number} keyCount
   */
  constructor(stacks, keys, keyCount) {
    this.keys = keys;
    this.keyCount = keyCount;
    this.isOutermost = outermost(stacks, keys, keyCount);
  }

  /**
   * @param {Sums} byStack
   * @returns {Sums}
   */
  sum(byStack) {
    const self = new Float64Array(this.keyCount);
    const total = new Float64Array(this.keyCount);
    for (let stack = 1; stack < this.keys.length; stack++) {
      self[this.keys[stack]] += byStack.self[stack];
      if (this.isOutermost[stack]) total[this.keys[stack]] += byStack.total[stack];
    }
    return { self, total };
  }

  /**
   * The outermost stacks with this key.
   * @param {number} key
   */
  stacksOf(key) {
    const found = [];
    for (let stack = 1; stack < this.keys.length; stack++) {
      if (this.keys[stack] === key && this.isOutermost[stack]) found.push(stack);
    }
    return found;
  }
}

/**
 * The weight of the samples that have a matching function anywhere in their stack.
 * @param {Stacks} stacks
 * @param {Sums} byStack
 * @param {boolean[]} matches For each function.
 */
export function matchedWeight({ parent, func }, byStack, matches) {
  const hit = new Uint8Array(parent.length);
  let weight = 0;
  for (let stack = 1; stack < parent.length; stack++) {
    hit[stack] = hit[parent[stack]] || Number(matches[func[stack]]);
    if (hit[stack]) weight += byStack.self[stack];
  }
  return weight;
}

/**
 * The weight of each direct caller and callee of a function. A sample counts once for each, however it recurses.
 * @param {Profile} profile
 * @param {Sums} byStack
 * @param {number} target
 */
export function neighbours({ stacks, functions }, byStack, target) {
  const { parent, func } = stacks;
  const none = functions.length;
  /** @type {(key: (own: number, above: number) => number) => Float64Array} */
  const sum = (key) => {
    const keys = func.map((own, stack) => (parent[stack] ? key(own, func[parent[stack]]) : none));
    return new Grouping(stacks, keys, none + 1).sum(byStack).total.subarray(0, none);
  };
  return {
    callers: sum((own, above) => (own === target ? above : none)),
    callees: sum((own, above) => (above === target ? own : none)),
  };
}
