// The profile that is embedded in the page. `data.rs` writes it.

/**
 * @typedef {"program" | "library" | "kernel" | "jit" | "inlined" | "thread" | "waiting" | "unknown"} Kind
 * @typedef {{name: string, short: string | null, module: string, kind: Kind}} Func
 * @typedef {{name: string, isTime: boolean, events: number[], waits: boolean}} Measure
 * @typedef {{pid: number, tid: number, name: string}} Thread
 * @typedef {{path: string, lines: Record<number, string>, note: string}} SourceFile
 *
 * @typedef {object} Tables
 * @property {string} title
 * @property {string[]} warnings
 * @property {Record<Kind, [number, number]>} hues Hue and saturation.
 * @property {Measure[]} measures
 * @property {Thread[]} threads
 * @property {Func[]} functions
 * @property {SourceFile[]} files
 *
 * @typedef {object} Samples In time order.
 * @property {Float64Array} time Microseconds since the first.
 * @property {Float64Array} period
 * @property {Uint32Array} stack
 * @property {Uint32Array} thread
 * @property {Uint32Array} event
 * @property {Uint32Array} isWaiting
 *
 * @typedef {object} Stacks A tree in which parents come first. Stack 0 is the empty one.
 * @property {Uint32Array} parent
 * @property {Uint32Array} frame
 * @property {Uint32Array} func
 * @property {Uint32Array} firstChild 0 if there is none.
 * @property {Uint32Array} nextSibling 0 if there is none.
 *
 * @typedef {{func: Uint32Array, file: Uint32Array, line: Uint32Array}} Frames Files count from 1; 0 is none.
 * @typedef {Tables & {frames: Frames, stacks: Stacks, samples: Samples, baseline: Samples | null}} Profile
 */

/** Reads columns of LEB128 numbers, each after its length. */
class Columns {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  number() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }

  wide() {
    const column = new Float64Array(this.number());
    for (let i = 0; i < column.length; i++) column[i] = this.number();
    return column;
  }

  narrow() {
    return new Uint32Array(this.wide());
  }

  text() {
    const length = this.number();
    return new TextDecoder().decode(this.bytes.subarray(this.at, (this.at += length)));
  }

  /** @returns {Samples} */
  samples() {
    const time = this.wide();
    for (let i = 1; i < time.length; i++) time[i] += time[i - 1];
    const [period, stack, thread] = [this.wide(), this.narrow(), this.narrow()];
    return { time, period, stack, thread, event: this.narrow(), isWaiting: this.narrow() };
  }

  /**
   * @param {Frames} frames
   * @returns {Stacks}
   */
  stacks(frames) {
    const parent = this.narrow().map((distance, stack) => stack - distance);
    const frame = this.narrow();
    const firstChild = new Uint32Array(parent.length);
    const nextSibling = new Uint32Array(parent.length);
    for (let stack = parent.length - 1; stack > 0; stack--) {
      nextSibling[stack] = firstChild[parent[stack]];
      firstChild[parent[stack]] = stack;
    }
    return { parent, frame, func: frame.map((index) => frames.func[index]), firstChild, nextSibling };
  }
}

/**
 * @param {string} base64
 * @returns {Promise<Profile>}
 */
export async function decode(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const inflated = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const columns = new Columns(new Uint8Array(await new Response(inflated).arrayBuffer()));

  /** @type {Tables} */
  const tables = JSON.parse(columns.text());
  const frames = { func: columns.narrow(), file: columns.narrow(), line: columns.narrow() };
  const stacks = columns.stacks(frames);
  const samples = columns.samples();
  return { ...tables, frames, stacks, samples, baseline: columns.at < columns.bytes.length ? columns.samples() : null };
}
