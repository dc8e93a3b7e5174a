// What the user has chosen, and everything that is shown because of it.

import { KIND_LABELS, changeColour, kindColour, matchColour, mutedColour, waitingColour } from "./colours.js";
import { button, duration, element, find, percent, signed, swatch } from "./dom.js";
import { Graph } from "./graph.js";
import { Panels } from "./panels.js";
import { Timeline } from "./timeline.js";
import { ALL, Tree } from "./tree.js";
import { Grouping, matchedWeight, weigh } from "./weights.js";

/** @import { Kind, Profile } from "./data.js" */
/** @import { Box } from "./tree.js" */
/** @import { Choice } from "./weights.js" */

export class View {
  inverted = false;
  /** @type {number | undefined} The function whose calls are merged at the root. */
  merged;
  /** @type {number | undefined} The function that the panels describe. */
  selected;
  /** @type {number | undefined} The first function in the table. */
  first;
  /** @type {Box | undefined} */
  cursor;
  /** @type {boolean[] | null} For each function, while there is a search. */
  matches = null;

  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    /** @type {Choice} */
    this.choice = { measure: profile.measures[0], admits: () => true, range: null };
    this.weights = weigh(profile, this.choice);
    this.byFunction = new Grouping(profile.stacks, profile.stacks.func, profile.functions.length);
    this.tree = new Tree(profile, this.weights, false, null);
    this.zoom = this.tree.root;
    this.timeline = new Timeline(profile, (range) => this.choose({ range }));
    this.panels = new Panels(profile, this.byFunction, {
      select: (func) => this.select(func),
      merge: (inverted) => this.reshape(inverted, this.selected),
      refresh: () => this.showPanels(),
    });
    this.graph = new Graph({
      label: (box) => this.label(box),
      colour: (box) => this.colour(box),
      waiting: (box) => (profile.baseline || this.matches ? 0 : box.other / box.weight),
      isMarked: (box) => (this.cursor ? box === this.cursor : box.func === this.selected),
    });
  }

  /** @param {Partial<Choice>} change */
  choose(change) {
    this.choice = { ...this.choice, ...change };
    this.weights = weigh(this.profile, this.choice);
    const { zoom } = this;
    this.plant();
    this.zoom = this.tree.counterpart(zoom);
    this.showAll();
  }

  /**
   * @param {boolean} inverted
   * @param {number | undefined} merged
   */
  reshape(inverted, merged) {
    Object.assign(this, { inverted, merged });
    this.plant();
    this.zoomTo(this.tree.root);
  }

  plant() {
    const func = this.merged;
    const merged = func === undefined ? null : { func, stacks: this.byFunction.stacksOf(func) };
    this.tree = new Tree(this.profile, this.weights, this.inverted, merged);
    this.cursor = undefined;
  }

  /** @param {Box} box */
  zoomTo(box) {
    this.zoom = box;
    this.graph.arrange(this.tree, box);
    this.graph.reveal(box, 8);
    this.showGraph();
  }

  /**
   * @param {number | undefined} func
   * @param {Box} [cursor]
   */
  select(func, cursor) {
    this.selected = func === ALL ? undefined : func;
    this.cursor = cursor;
    this.showGraph();
    // The graph is painted first: on a large profile the panels take longer.
    clearTimeout(this.pending);
    this.pending = setTimeout(() => this.panels.describe(this.selected, this.weights.main));
  }

  /** @param {string} query Matches as text or as a regular expression, and minds case only if it has capitals. */
  search(query) {
    const anyCase = query === query.toLowerCase();
    /** @type {RegExp | undefined} */
    let pattern;
    try {
      pattern = new RegExp(query, anyCase ? "i" : "");
    } catch {
      // It is only text, such as `operator(`.
    }
    /** @type {(text: string) => boolean} */
    const test = (text) => (anyCase ? text.toLowerCase() : text).includes(query) || Boolean(pattern?.test(text));
    this.matches = query ? this.profile.functions.map(({ name, kind }) => kind !== "thread" && test(name)) : null;
    this.showPanels();
    this.showGraph();
  }

  /** @param {Box} box */
  label({ func }) {
    const { name = "all", short } = this.profile.functions[func] ?? {};
    return short ?? name;
  }

  /**
   * The box's share of this profile and of the baseline.
   * @param {Box} box
   */
  shares(box) {
    return [box.weight / this.weights.main.total[0], box.other / (this.weights.other?.total[0] || 1)];
  }

  /** @param {Box} box */
  colour(box) {
    if (this.matches) return this.matches[box.func] ? matchColour() : mutedColour();
    if (!this.profile.baseline) return kindColour(this.profile, this.profile.functions[box.func]?.kind ?? "thread", box.func);
    const [now, before] = this.shares(box);
    return changeColour((now - before) / Math.max(now, before));
  }

  /** @param {number} weight */
  amount(weight) {
    const { isTime, name } = this.choice.measure;
    return isTime ? duration(weight) : `${weight.toLocaleString("en")} ${name}`;
  }

  /**
   * A box's name and figures.
   * @param {Box} box
   */
  facts(box) {
    const { name = "all", module, kind } = this.profile.functions[box.func] ?? {};
    const facts = [percent(box.weight, this.weights.main.total[0]), this.amount(box.weight)];
    const [now, before] = this.shares(box);
    if (this.profile.baseline) facts.push(`${signed(now - before)} from ${percent(before, 1)} (${this.amount(box.other)})`);
    else if (box.other) facts.push(`${this.amount(box.other)} waiting`);
    facts.push(module, kind === "inlined" ? kind : "");
    return [element("b", "", name), element("span", "faint", facts.filter(Boolean).join(" · "))];
  }

  showAll() {
    this.timeline.count(this.choice);
    this.timeline.draw();
    this.showLegend();
    this.showPanels();
    this.graph.arrange(this.tree, this.zoom);
    this.showGraph();
  }

  showGraph() {
    const [name, figures] = this.facts(this.cursor ?? this.zoom);
    find("#status", HTMLElement).replaceChildren(name, figures);
    find("#inverted", HTMLElement).ariaPressed = String(this.inverted);
    find("#top-down", HTMLElement).ariaPressed = String(!this.inverted);

    const { range } = this.choice;
    const chips = [];
    if (range) chips.push(button(`✕ ${range.map((time) => duration(time * 1000)).join(" to ")}`, () => this.choose({ range: null })));
    if (this.merged !== undefined) {
      const label = `✕ ${this.inverted ? "Callers" : "Callees"} of ${this.label(this.tree.root)}`;
      chips.push(button(label, () => this.reshape(this.inverted, undefined)));
    }
    if (this.zoom.parent) chips.push(button(`✕ Zoomed to ${this.label(this.zoom)}`, () => this.zoomTo(this.tree.root)));
    find("#chips", HTMLElement).replaceChildren(...chips);
    this.graph.draw();
  }

  showPanels() {
    const { main, count } = this.weights;
    const matched = this.matches && matchedWeight(this.profile.stacks, main, this.matches);
    find("#matched", HTMLElement).textContent = matched === null ? "" : `${percent(matched, main.total[0])} match`;
    find("#summary", HTMLElement).textContent = `${count.toLocaleString("en")} samples · ${this.amount(main.total[0])}`;
    this.first = this.panels.listFunctions(this.weights, this.matches);
    this.panels.describe(this.selected, main);
  }

  showLegend() {
    const { profile } = this;
    const present = new Set(profile.functions.map(({ kind }) => kind));
    const kinds = /** @type {[Kind, string][]} */ (Object.entries(KIND_LABELS)).filter(([kind]) => present.has(kind));
    let entries = kinds.map(([kind, label]) => [kindColour(profile, kind), label]);
    if (this.choice.measure.waits) entries.push([waitingColour(), "Waiting"]);
    if (profile.baseline) entries = [[changeColour(-0.7), "Smaller share"], [changeColour(0.7), "Larger share"]];
    find("#legend", HTMLElement).replaceChildren(...entries.map(([colour, label]) => element("span", "", swatch(colour), label)));
  }
}
