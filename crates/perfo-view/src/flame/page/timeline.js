// Activity over time, on which a range is selected by dragging.

import { kindColour, themeColour, waitingColour } from "./colours.js";
import { blank, duration, find } from "./dom.js";
import { eachChosen } from "./weights.js";

/** @import { Profile } from "./data.js" */
/** @import { Choice } from "./weights.js" */

const BAR_WIDTH = 4;
const AXIS_HEIGHT = 16;

export class Timeline {
  frame = find("#timeline", HTMLElement);
  canvas = find("#timeline canvas", HTMLCanvasElement);
  running = new Float64Array();
  waiting = new Float64Array();
  /** @type {Choice["range"]} */
  range = null;

  /**
   * @param {Profile} profile
   * @param {(range: Choice["range"]) => void} choose
   */
  constructor(profile, choose) {
    this.profile = profile;
    this.span = profile.samples.time.at(-1) ?? 0;
    this.frame.hidden = !this.span;
    this.canvas.onpointerdown = (down) => {
      /** @type {(x: number) => number} */
      const timeAt = (x) => Math.min(1, Math.max(0, x / this.frame.clientWidth)) * this.span;
      /** @type {(event: PointerEvent) => Choice["range"]} */
      const rangeTo = ({ offsetX }) => {
        const [from, to] = [Math.min(offsetX, down.offsetX), Math.max(offsetX, down.offsetX)];
        return to - from < 3 ? null : [timeAt(from), timeAt(to)];
      };
      this.canvas.setPointerCapture(down.pointerId);
      this.canvas.onpointermove = (move) => {
        this.range = rangeTo(move);
        this.draw();
      };
      this.canvas.onpointerup = (up) => {
        this.canvas.onpointermove = this.canvas.onpointerup = null;
        choose(rangeTo(up));
      };
    };
  }

  /** @param {Choice} choice */
  count(choice) {
    const { samples } = this.profile;
    this.range = choice.range;
    if (!this.span) return;
    // With more bars than samples, steady work would look like bursts.
    const bars = Math.ceil(Math.min(this.frame.clientWidth / BAR_WIDTH, Math.max(20, samples.time.length / 8)));
    this.running = new Float64Array(bars);
    this.waiting = new Float64Array(bars);
    const barLength = (this.span + 1) / bars;
    eachChosen(this.profile, samples, { ...choice, range: null }, (index) => {
      const end = samples.time[index];
      if (!samples.isWaiting[index]) {
        this.running[Math.floor(end / barLength)] += samples.period[index];
        return;
      }
      // A wait is sampled when it ends.
      const start = Math.max(0, end - samples.period[index] / 1000);
      for (let bar = Math.floor(start / barLength); bar * barLength < end; bar++) {
        this.waiting[bar] += 1000 * (Math.min(end, (bar + 1) * barLength) - Math.max(start, bar * barLength));
      }
    });
  }

  draw() {
    if (!this.span) return;
    const { clientWidth: width, clientHeight } = this.frame;
    const pen = blank(this.canvas, width, clientHeight);
    const height = clientHeight - AXIS_HEIGHT;
    const tallest = this.running.reduce((most, running, bar) => Math.max(most, running + this.waiting[bar]), 1);
    const step = width / this.running.length;
    const [runningFill, waitingFill] = [kindColour(this.profile, "program"), waitingColour()];
    this.running.forEach((running, bar) => {
      const [lower, upper] = [running, this.waiting[bar]].map((weight) => (height * weight) / tallest);
      pen.fillStyle = runningFill;
      pen.fillRect(bar * step, height - lower, step - 0.5, lower);
      pen.fillStyle = waitingFill;
      pen.fillRect(bar * step, height - lower - upper, step - 0.5, upper);
    });

    const least = (this.span * 90) / width;
    const decade = 10 ** Math.floor(Math.log10(least));
    const tick = decade * ([1, 2, 5].find((factor) => factor * decade >= least) ?? 10);
    pen.fillStyle = themeColour("--faint");
    for (let time = 0; time < this.span - least / 2; time += tick) {
      const x = (width * time) / this.span;
      pen.fillRect(x, height, 1, 5);
      pen.fillText(time ? duration(time * 1000) : "0", x + 4, height + 9);
    }

    if (this.range) {
      const [left, right] = this.range.map((time) => (width * time) / this.span);
      pen.fillStyle = pen.strokeStyle = themeColour("--accent");
      pen.strokeRect(left, 0.5, right - left, height);
      pen.fillStyle = themeColour("--page");
      pen.globalAlpha = 0.7;
      pen.fillRect(0, 0, left - 0.5, height);
      pen.fillRect(right + 0.5, 0, width, height);
    }
  }
}
