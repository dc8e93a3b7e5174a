// Draws the tree, and finds the box under the pointer.

import { themeColour, waitingColour } from "./colours.js";
import { blank, find } from "./dom.js";

/** @import { Box, Tree } from "./tree.js" */

/**
 * @typedef {object} Look
 * @property {(box: Box) => string} label
 * @property {(box: Box) => string} colour
 * @property {(box: Box) => number} waiting The share of the box that is drawn as waiting.
 * @property {(box: Box) => boolean} isMarked
 *
 * @typedef {{box: Box, x: number, width: number}} Placed
 */

const ROW_HEIGHT = 20;
/** In pixels. Narrower boxes appear on zooming in. */
const NARROWEST_BOX = 0.5;
const NARROWEST_LABEL = 28;

export class Graph {
  viewport = find("#flame", HTMLElement);
  extent = find("#flame-extent", HTMLElement);
  canvas = find("#flame canvas", HTMLCanvasElement);
  /** @type {Placed[][]} By depth. */
  rows = [];

  /** @param {Look} look */
  constructor(look) {
    this.look = look;
    this.viewport.onscroll = () => this.draw();
  }

  /**
   * Places the boxes so that `zoom` fills the width, below its ancestors.
   * @param {Tree} tree
   * @param {Box} zoom
   */
  arrange(tree, zoom) {
    const width = this.viewport.clientWidth;
    const scale = width / zoom.weight;
    this.rows = [];
    for (let box = zoom.parent; box; box = box.parent) this.rows[box.depth] = [{ box, x: 0, width }];
    for (let row = zoom.weight ? [zoom] : []; row.length; ) {
      this.rows.push(row.map((box) => ({ box, x: (box.start - zoom.start) * scale, width: box.weight * scale })));
      row = row.flatMap((box) => tree.childrenOf(box).filter(({ weight }) => weight * scale >= NARROWEST_BOX));
    }
    this.extent.style.height = `${this.rows.length * ROW_HEIGHT}px`;
    this.zoom = zoom;
  }

  draw() {
    const { clientWidth, clientHeight, scrollTop } = this.viewport;
    const pen = blank(this.canvas, clientWidth, clientHeight);
    const [ink, waiting] = [themeColour("--text"), waitingColour()];
    pen.strokeStyle = pen.fillStyle = ink;
    pen.lineWidth = 1.5;
    if (!this.rows.length) pen.fillText("No samples are chosen.", 4, ROW_HEIGHT / 2);

    const end = Math.min(this.rows.length, (scrollTop + clientHeight) / ROW_HEIGHT);
    for (let depth = Math.floor(scrollTop / ROW_HEIGHT); depth < end; depth++) {
      const y = depth * ROW_HEIGHT - scrollTop;
      pen.globalAlpha = depth < (this.zoom?.depth ?? 0) ? 0.55 : 1;
      for (const { box, x, width } of this.rows[depth]) {
        const inner = width > 2 ? width - 1 : width;
        const waited = inner * this.look.waiting(box);
        pen.fillStyle = this.look.colour(box);
        pen.beginPath();
        pen.roundRect(x, y, inner, ROW_HEIGHT - 1, inner > 6 ? 2 : 0);
        pen.fill();
        pen.fillStyle = waiting;
        pen.fillRect(x + inner - waited, y, waited, ROW_HEIGHT - 1);
        if (this.look.isMarked(box)) pen.strokeRect(x + 0.75, y + 0.75, Math.max(0, inner - 1.5), ROW_HEIGHT - 2.5);
        pen.fillStyle = ink;
        if (width >= NARROWEST_LABEL) pen.fillText(fit(pen, this.look.label(box), inner - 8), x + 4, y + ROW_HEIGHT / 2);
      }
    }
  }

  /** @param {MouseEvent} event */
  boxAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor((offsetY + this.viewport.scrollTop) / ROW_HEIGHT)];
    return row?.find(({ x, width }) => x <= offsetX && offsetX < x + width)?.box;
  }

  /**
   * The visible box `step` places along the row.
   * @param {Box} box
   * @param {number} step
   * @returns {Box | undefined}
   */
  beside(box, step) {
    const row = this.rows[box.depth] ?? [];
    return row[row.findIndex((placed) => placed.box === box) + step]?.box;
  }

  /**
   * Scrolls as little as will show `box` and `below` more rows.
   * @param {Box} box
   * @param {number} below
   */
  reveal(box, below) {
    const { scrollTop, clientHeight } = this.viewport;
    const lowest = (box.depth + 1 + below) * ROW_HEIGHT - clientHeight;
    this.viewport.scrollTop = Math.min(Math.max(scrollTop, lowest), (box.depth - 1) * ROW_HEIGHT);
  }
}

/**
 * As much of `text` as is no wider than `room`.
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} room
 */
function fit(pen, text, room) {
  let length = Math.min(text.length, Math.floor(room / 3));
  for (;;) {
    const shown = length < text.length ? `${text.slice(0, length)}…` : text;
    const { width } = pen.measureText(shown);
    if (width <= room || length === 0) return shown;
    length = Math.min(length - 1, Math.floor((length * room) / width));
  }
}
