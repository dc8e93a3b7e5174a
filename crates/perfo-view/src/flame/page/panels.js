// The table of top functions, and the callers, callees and source lines of the selected one.

import { kindColour } from "./colours.js";
import { button, element, find, percent, signed, swatch } from "./dom.js";
import { Grouping, neighbours } from "./weights.js";

/** @import { Profile } from "./data.js" */
/** @import { Sums, Weights } from "./weights.js" */

/** A search finds the others. */
const MOST_ROWS = 200;
const SOURCE_CONTEXT = 2;

/**
 * @param {number} part
 * @param {number} whole
 */
function shareCell(part, whole) {
  const cell = element("td", "share", part ? percent(part, whole) : "");
  cell.style.setProperty("--share", percent(part, whole));
  return cell;
}

/**
 * @param {HTMLElement[]} headings
 * @param {HTMLElement[]} rows
 */
function table(headings, rows) {
  return element("table", "", element("thead", "", element("tr", "", ...headings)), element("tbody", "", ...rows));
}

export class Panels {
  /** @type {"Self" | "Total" | "Change"} */
  order = "Self";
  /** @type {Grouping | undefined} Made when source lines are first shown. */
  byFrame;

  /**
   * @param {Profile} profile
   * @param {Grouping} byFunction
   * @param {{select: (func: number) => void, merge: (inverted: boolean) => void, refresh: () => void}} actions
   */
  constructor(profile, byFunction, actions) {
    this.profile = profile;
    this.byFunction = byFunction;
    this.actions = actions;
    if (profile.baseline) this.order = "Change";
  }

  /**
   * @param {number} func
   * @param {HTMLElement[]} shares
   */
  row(func, shares) {
    const { name, short, kind } = this.profile.functions[func];
    const row = element("tr", "", ...shares, element("td", "name", swatch(kindColour(this.profile, kind)), short ?? name));
    row.title = name;
    row.tabIndex = 0;
    row.dataset.func = String(func);
    row.onclick = () => this.actions.select(func);
    row.onkeydown = (event) => {
      const next = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling, Enter: row }[event.key];
      if (next === undefined) return;
      event.preventDefault();
      if (!(next instanceof HTMLElement)) return;
      next.focus();
      if (next === row || row.closest("#functions")) next.click();
    };
    return row;
  }

  /**
   * @param {Weights} weights
   * @param {boolean[] | null} matches
   * @returns {number | undefined} The first function.
   */
  listFunctions({ main, other }, matches) {
    const { functions, baseline } = this.profile;
    const whole = main.total[0];
    const { self, total } = this.byFunction.sum(main);
    const old = baseline && other && this.byFunction.sum(other);
    const oldWhole = other?.total[0] || 1;
    const change = self.map((weight, func) => (old ? weight / (whole || 1) - old.self[func] / oldWhole : 0));
    const key = { Self: self, Total: total, Change: change.map(Math.abs) }[this.order];
    const listed = [...functions.keys()]
      .filter((func) => (total[func] || change[func]) && functions[func].kind !== "thread" && (matches?.[func] ?? true))
      .sort((a, b) => key[b] - key[a] || total[b] - total[a])
      .slice(0, MOST_ROWS);

    /** @type {Panels["order"][]} */
    const orders = old ? ["Change", "Self", "Total"] : ["Self", "Total"];
    const headings = orders.map((order) => {
      const sort = button(order, () => {
        this.order = order;
        this.actions.refresh();
      });
      sort.ariaPressed = String(order === this.order);
      return element("th", "share", sort);
    });
    headings.push(element("th", "", "Function"), element("th", "module", "Module"));
    const rows = listed.map((func) => {
      const shares = [shareCell(self[func], whole), shareCell(total[func], whole)];
      if (old) shares.unshift(element("td", `share ${change[func] > 0 ? "more" : "less"}`, signed(change[func])));
      const row = this.row(func, shares);
      row.append(element("td", "module name", functions[func].module));
      return row;
    });
    find("#functions thead", HTMLElement).replaceChildren(element("tr", "", ...headings));
    find("#functions tbody", HTMLElement).replaceChildren(...rows);
    return listed[0];
  }

  /**
   * @param {number | undefined} func
   * @param {Sums} byStack
   */
  describe(func, byStack) {
    for (const row of find("#functions tbody", HTMLTableSectionElement).rows) {
      row.ariaSelected = String(row.dataset.func === String(func));
    }
    const details = find("#details", HTMLElement);
    if (func === undefined) {
      details.replaceChildren(element("p", "faint", "Select a function to see its callers, callees and source lines."));
      return;
    }
    const { name, short, module } = this.profile.functions[func];
    const { callers, callees } = neighbours(this.profile, byStack, func);
    /** @type {(heading: string, weights: Float64Array) => HTMLElement} */
    const list = (heading, weights) => {
      const found = [...weights.keys()].filter((each) => weights[each]).sort((a, b) => weights[b] - weights[a]);
      const rows = found.slice(0, MOST_ROWS).map((each) => this.row(each, [shareCell(weights[each], byStack.total[0])]));
      return element("div", heading.toLowerCase(), table([element("th", "share", "Total"), element("th", "", heading)], rows));
    };
    const heading = element("h2", "name", short ?? name, " ", element("span", "faint", module));
    heading.title = name;
    const graphs = [true, false].map((up) => button(up ? "Graph callers" : "Graph callees", () => this.actions.merge(up)));
    details.replaceChildren(
      element("header", "", heading, ...graphs),
      element("div", "neighbours", list("Callers", callers), list("Callees", callees)),
      ...this.source(func, byStack),
    );
  }

  /**
   * A table for each file that has sampled lines of the function.
   * @param {number} func
   * @param {Sums} byStack
   */
  source(func, byStack) {
    const { frames, stacks, files } = this.profile;
    this.byFrame ??= new Grouping(stacks, stacks.frame, frames.func.length);
    const { self, total } = this.byFrame.sum(byStack);
    /** @type {Map<number, Map<number, number>>} The frame of each line of each file. */
    const sampled = new Map();
    frames.func.forEach((owner, frame) => {
      const [file, line] = [frames.file[frame], frames.line[frame]];
      if (owner !== func || !total[frame] || !file || !line) return;
      sampled.set(file, (sampled.get(file) ?? new Map()).set(line, frame));
    });

    return [...sampled].map(([file, frameOf]) => {
      const { path, lines, note } = files[file - 1];
      const near = [...frameOf.keys()].flatMap((line) =>
        Array.from({ length: 2 * SOURCE_CONTEXT + 1 }, (_, step) => line + step - SOURCE_CONTEXT),
      );
      const shown = [...new Set(near)].filter((line) => frameOf.has(line) || line in lines).sort((a, b) => a - b);
      const rows = shown.map((line, place) => {
        const frame = frameOf.get(line);
        const shares = [self, total].map((sums) => shareCell(frame === undefined ? 0 : sums[frame], byStack.total[0]));
        const cells = [...shares, element("td", "line", String(line)), element("td", "name", lines[line] ?? "")];
        return element("tr", place && shown[place - 1] !== line - 1 ? "gap" : "", ...cells);
      });
      const headings = [element("th", "share", "Self"), element("th", "share", "Total"), element("th", "line", "Line")];
      const caption = element("th", "name", path.slice(path.lastIndexOf("/") + 1), note && ` (${note})`);
      caption.title = path;
      return element("div", "source", table([...headings, caption], rows));
    });
  }
}
