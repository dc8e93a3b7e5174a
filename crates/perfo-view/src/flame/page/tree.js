// The tree of boxes. A box finds its children when it is first drawn, so only what is visible costs time.

/** @import { Profile } from "./data.js" */
/** @import { Weights } from "./weights.js" */

/** The function of the box that stands for all samples. */
export const ALL = -1;

export class Box {
  /**
   * @param {number} func
   * @param {Box | null} parent
   */
  constructor(func, parent) {
    this.func = func;
    this.parent = parent;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.weight = 0;
    /** See `Weights.other`. */
    this.other = 0;
    /** The weight to its left. */
    this.start = 0;
    /** @type {number[]} Pairs of a stack that it stands for, and the stack whose weight that brings. */
    this.members = [];
    /** @type {Box[] | null} */
    this.children = null;
  }
}

export class Tree {
  /**
   * @param {Profile} profile
   * @param {Weights} weights
   * @param {boolean} inverted Children are callers.
   * @param {{func: number, stacks: number[]} | null} merged The function to start from.
   */
  constructor(profile, { main, other }, inverted, merged) {
    this.profile = profile;
    this.inverted = inverted;
    const fromLeaves = inverted && !merged;
    this.weight = fromLeaves ? main.self : main.total;
    this.other = fromLeaves ? other?.self : other?.total;
    this.root = new Box(merged?.func ?? ALL, null);
    if (fromLeaves) {
      this.root.weight = main.total[0];
      this.root.other = other?.total[0] ?? 0;
      this.split(this.root, (add) => {
        for (let stack = 1; stack < main.self.length; stack++) add(stack, stack);
      });
    } else {
      for (const stack of merged?.stacks ?? [0]) this.join(this.root, stack, stack);
    }
  }

  /**
   * @param {Box} box
   * @param {number} stack
   * @param {number} source
   */
  join(box, stack, source) {
    box.members.push(stack, source);
    box.weight += this.weight[source];
    box.other += this.other ? this.other[source] : 0;
  }

  /**
   * Gives `box` a child for each function among the members that `list` adds, heaviest first.
   * @param {Box} box
   * @param {(add: (stack: number, source: number) => void) => void} list
   */
  split(box, list) {
    /** @type {Map<number, Box>} */
    const found = new Map();
    list((stack, source) => {
      if (!this.weight[source] && !this.other?.[source]) return;
      const func = this.profile.stacks.func[stack];
      let child = found.get(func);
      if (!child) found.set(func, (child = new Box(func, box)));
      this.join(child, stack, source);
    });
    const children = [...found.values()].filter(({ weight }) => weight).sort((a, b) => b.weight - a.weight);
    let start = box.start;
    for (const child of children) {
      child.start = start;
      start += child.weight;
    }
    box.members = [];
    return (box.children = children);
  }

  /**
   * @param {Box} box
   * @returns {Box[]}
   */
  childrenOf(box) {
    const { parent, firstChild, nextSibling } = this.profile.stacks;
    const { members, children } = box;
    if (children) return children;
    return this.split(box, (add) => {
      for (let i = 0; i < members.length; i += 2) {
        if (!this.inverted) {
          for (let callee = firstChild[members[i]]; callee; callee = nextSibling[callee]) add(callee, callee);
        } else if (parent[members[i]]) {
          add(parent[members[i]], members[i + 1]);
        }
      }
    });
  }

  /**
   * The box that best stands for one of another tree: as much of its path as this tree has.
   * @param {Box} foreign
   */
  counterpart(foreign) {
    const path = [];
    for (let box = foreign; box.parent; box = box.parent) path.push(box.func);
    let box = this.root;
    for (const func of path.reverse()) {
      const child = this.childrenOf(box).find((each) => each.func === func);
      if (!child) break;
      box = child;
    }
    return box;
  }
}
