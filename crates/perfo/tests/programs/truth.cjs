// Spends three quarters of its time under `left` and one under `right`, which do the same work.
// Usage: truth.cjs MODE SECONDS. It prints a line once it is busy.
"use strict";
const { Worker, isMainThread, workerData } = require("node:worker_threads");

/** @type {string[]} */
const [mode, seconds] = isMainThread ? process.argv.slice(2) : workerData;
const steps = mode === "fast" ? 200 : 5000;
/** @type {unknown[]} */
const kept = new Array(1 << 16);
let sink = 0;

/** @param {number} count */
function spin(count) {
  let total = sink;
  for (let step = 0; step < count; step++) total = (Math.imul(total, total) + step) | 0; // hot
  if (mode === "pattern") /not.for.the.recording|(a|b)*c/.test("ab".repeat(100));
  if (mode === "garbage") {
    for (let step = 0; step < 200; step++) kept[(total + step) & 65535] = { step, later: () => step };
  }
  return total;
}

function leftInner() {
  sink = spin(steps);
}

function rightInner() {
  sink = spin(steps);
}

function* leftItems() {
  yield leftInner();
}

function* rightItems() {
  yield rightInner();
}

function left() {
  return mode === "generators" ? leftItems().next() : leftInner();
}

function right() {
  return mode === "generators" ? rightItems().next() : rightInner();
}

/**
 * A new function, which goes through the tiers again.
 * @param {string} name
 */
function fresh(name) {
  const make = new Function("inner", `return function ${name}() { inner(); /* ${Math.random()} */ }`);
  return make(name === "left" ? leftInner : rightInner);
}

function run() {
  for (const end = Date.now() + 1000 * Number(seconds); Date.now() < end; ) {
    const [first, second] = mode === "recompile" ? [fresh("left"), fresh("right")] : [left, right];
    for (let round = 0; round < 500; round++) {
      first();
      first();
      first();
      second();
    }
  }
}

if (isMainThread) console.log();
if (isMainThread && mode === "threads") {
  for (let count = 0; count < 2; count++) new Worker(__filename, { workerData: [mode, seconds] });
} else if (mode === "fork") {
  require("node:child_process").fork(__filename, ["plain", seconds]);
} else {
  run();
}
