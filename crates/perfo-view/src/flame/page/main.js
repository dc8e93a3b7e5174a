// Loads the profile, and ties the controls, the pointer and the keys to the view.

import { decode } from "./data.js";
import { element, find, percent } from "./dom.js";
import { View } from "./view.js";
import { eachChosen } from "./weights.js";

/** @import { Box } from "./tree.js" */

const MOST_THREADS = 500;
const searchBox = find("#search", HTMLInputElement);
const keysDialog = find("#keys", HTMLDialogElement);

/**
 * Offers all threads, each name, each process and each thread, heaviest first.
 * @param {View} view
 */
function offerThreads(view) {
  const { profile } = view;
  const { threads, samples } = profile;
  const weights = new Float64Array(threads.length);
  eachChosen(profile, samples, { ...view.choice, admits: () => true, range: null }, (index) => {
    weights[samples.thread[index]] += samples.period[index];
  });
  const whole = weights.reduce((sum, weight) => sum + weight, 0);

  /** @type {Set<number>[]} */
  const choices = [new Set(threads.keys())];
  /** @type {(heading: string, label: (thread: typeof threads[0]) => string, least: number) => HTMLElement[]} */
  const group = (heading, label, least) => {
    /** @type {Map<string, {members: Set<number>, weight: number}>} */
    const found = new Map();
    threads.forEach((thread, index) => {
      const { members, weight } = found.get(label(thread)) ?? { members: new Set(), weight: 0 };
      if (weights[index]) found.set(label(thread), { members: members.add(index), weight: weight + weights[index] });
    });
    const options = [...found]
      .filter(([, { members }]) => members.size >= least)
      .sort(([, a], [, b]) => b.weight - a.weight)
      .slice(0, MOST_THREADS)
      .map(([text, { members, weight }]) => new Option(`${text} · ${percent(weight, whole)}`, String(choices.push(members) - 1)));
    return options.length ? [Object.assign(element("optgroup", "", ...options), { label: heading })] : [];
  };

  const select = find("#thread", HTMLSelectElement);
  select.replaceChildren(
    new Option("All threads", "0"),
    ...group("By name", ({ name }) => name, 2),
    ...group("By process", ({ pid }) => `Process ${pid}`, 2),
    ...group("Threads", ({ name, tid }) => `${name} ${tid}`, 1),
  );
  select.onchange = () => {
    const members = choices[Number(select.value)];
    view.choose({ admits: (thread) => members.has(thread) });
  };
}

/** @param {View} view */
function switchTheme(view) {
  document.documentElement.classList.toggle("dark");
  view.showAll();
}

/** @param {View} view */
function connectControls(view) {
  const { measures } = view.profile;
  const event = find("#event", HTMLSelectElement);
  event.append(...measures.map(({ name }) => new Option(name)));
  event.onchange = () => {
    view.choose({ measure: measures[event.selectedIndex], admits: () => true });
    offerThreads(view);
  };
  offerThreads(view);
  find("#top-down", HTMLElement).onclick = () => view.reshape(false, view.merged);
  find("#inverted", HTMLElement).onclick = () => view.reshape(true, view.merged);
  find("#theme", HTMLElement).onclick = () => switchTheme(view);
  find("#help", HTMLElement).onclick = () => keysDialog.showModal();
  searchBox.oninput = () => view.search(searchBox.value);
  window.onresize = () => view.showAll();
}

/** @param {View} view */
function connectPointer(view) {
  const { canvas } = view.graph;
  const tooltip = find("#tooltip", HTMLElement);
  canvas.onmousemove = (event) => {
    const box = view.graph.boxAt(event);
    tooltip.hidden = !box;
    canvas.style.cursor = box ? "pointer" : "";
    if (!box) return;
    tooltip.replaceChildren(...view.facts(box).map((fact) => element("div", "", fact)));
    tooltip.style.left = "0";
    tooltip.style.left = `${Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 8)}px`;
    tooltip.style.top = `${event.clientY + 16}px`;
  };
  canvas.onmouseleave = () => (tooltip.hidden = true);
  canvas.onclick = (event) => {
    const box = view.graph.boxAt(event);
    tooltip.hidden = true;
    view.select(box?.func, box);
    if (box) view.zoomTo(box);
  };
}

/** @param {View} view */
function connectKeys(view) {
  /** @type {(step: (from: Box) => Box | null | undefined) => () => void} */
  const move = (step) => () => {
    const box = step(view.cursor ?? view.zoom);
    if (!box) return;
    if (box.depth < view.zoom.depth) view.zoomTo(box);
    view.graph.reveal(box, 1);
    view.select(box.func, box);
  };
  const undo = () => {
    if (view.zoom.parent && document.activeElement !== searchBox) view.zoomTo(view.tree.root);
    else if (view.matches) view.search((searchBox.value = ""));
    else if (view.merged !== undefined) view.reshape(view.inverted, undefined);
    else if (view.choice.range) view.choose({ range: null });
    else view.select(undefined);
    view.graph.viewport.focus();
  };
  const selectMatch = () => {
    view.select(view.first);
    view.graph.viewport.focus();
  };
  /** @type {Record<string, () => void>} */
  const anywhere = {
    "/": () => {
      searchBox.focus();
      searchBox.select();
    },
    "?": () => keysDialog.showModal(),
    i: () => view.reshape(!view.inverted, view.merged),
    f: () => view.reshape(view.inverted, view.merged === view.selected ? undefined : view.selected),
    t: () => switchTheme(view),
    Escape: undo,
    Backspace: () => view.zoomTo(view.zoom.parent ?? view.zoom),
  };
  /** @type {Record<string, () => void>} */
  const inGraph = {
    ...anywhere,
    ArrowUp: move((box) => box.parent),
    ArrowDown: move((box) => view.tree.childrenOf(box)[0]),
    ArrowLeft: move((box) => view.graph.beside(box, -1)),
    ArrowRight: move((box) => view.graph.beside(box, 1)),
    Enter: () => view.zoomTo(view.cursor ?? view.zoom),
  };
  /** @type {Record<string, () => void>} */
  const inSearch = { Escape: undo, Enter: selectMatch };

  document.onkeydown = (event) => {
    const { target, key } = event;
    if (keysDialog.open || event.ctrlKey || event.metaKey || event.altKey) return;
    const isInGraph = target === document.body || target === view.graph.viewport;
    const action = (target === searchBox ? inSearch : isInGraph ? inGraph : anywhere)[key.length > 1 ? key : key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    action();
  };
}

async function start() {
  document.documentElement.classList.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
  const profile = await decode(find("#data", HTMLElement).textContent ?? "");
  document.title = find("#title", HTMLElement).textContent = profile.title;
  find("#warnings", HTMLElement).append(...profile.warnings.map((warning) => element("li", "", warning)));
  const view = new View(profile);
  connectControls(view);
  connectPointer(view);
  connectKeys(view);
  view.showAll();
}

start().catch((error) => (find("#title", HTMLElement).textContent = `This page cannot be shown: ${error}`));
