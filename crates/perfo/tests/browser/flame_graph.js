// Uses the flame graphs of `two_phases.c` by clicking and typing. Run by `cli/flamegraph.rs`, in the folder that
// holds them, with the hostile function's name and the shares that `report` gives as arguments.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const [hostile, burnSelf, parseTotal, hostileTotal] = process.argv.slice(2);
const executablePath = execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath });

/**
 * @param {string} file
 * @param {(page: import("playwright-core").Page) => Promise<void>} use
 */
async function visit(file, use) {
  const page = await browser.newPage({ viewport: { width: 1200, height: 800 } });
  const url = pathToFileURL(file).href;
  const faults = [];
  page.on("pageerror", (error) => faults.push(error));
  page.on("request", (request) => request.url() === url || faults.push(request.url()));
  await page.goto(url);
  await page.waitForSelector(file.endsWith(".svg") ? "g" : "#functions tbody tr");
  await use(page);
  assert.deepEqual(faults, []);
  assert.equal(await page.locator("img").count(), 0);
  await page.close();
}

/** @type {(page: import("playwright-core").Page, selector: string) => Promise<string[][]>} */
const cells = (page, selector) =>
  page.$$eval(`${selector} tbody tr`, (rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));

/** @type {(page: import("playwright-core").Page, ...keys: string[]) => Promise<string | null>} */
async function boxAfter(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
  return page.textContent("#status b");
}

await test("the table and the search agree with report", () =>
  visit("page.html", async (page) => {
    const [self, , name] = (await cells(page, "#functions"))[0];
    assert.deepEqual([self, name], [burnSelf, "burn"]);
    await page.keyboard.type("/^parse$");
    assert.equal(await page.textContent("#matched"), `${parseTotal} match`);
    await page.fill("#search", "</script>");
    assert.equal(await page.textContent("#matched"), `${hostileTotal} match`);
    await page.keyboard.press("Enter");
    await page.waitForSelector("#details h2");
    assert.equal(await page.getAttribute("#details h2", "title"), hostile);
  }));

await test("a function has callers and source lines, and its calls merge", () =>
  visit("page.html", async (page) => {
    await page.click("#functions tbody tr");
    await page.waitForSelector(".source");
    const callers = await cells(page, ".callers");
    assert.deepEqual(callers[0], [callers[0][0], "parse"]);
    assert.equal(callers.length, 3);
    const hot = (await cells(page, ".source")).find((row) => row[3].endsWith("// </script><b>hot line</b>"));
    assert.ok(parseFloat(hot[0]) > 80, hot);
    await page.click("text=Graph callers");
    await page.focus("#flame");
    assert.equal(await boxAfter(page), "burn");
    assert.equal(await boxAfter(page, "ArrowDown"), "parse");
    assert.equal(await boxAfter(page, "ArrowDown"), "main");
  }));

await test("clicks and keys zoom and invert", () =>
  visit("page.html", async (page) => {
    const click = (x) => page.click("#flame canvas", { position: { x, y: 30 } });
    await click(1100);
    assert.equal(await boxAfter(page), "worker");
    await click(10);
    assert.equal(await boxAfter(page), "worker");
    await page.keyboard.press("Escape");
    await click(10);
    assert.equal(await boxAfter(page), "two_phases");
    assert.equal(await boxAfter(page, "Backspace", "ArrowRight"), "worker");
    assert.equal(await boxAfter(page, "i", "ArrowDown"), "burn");
    assert.ok((await page.textContent("#status span")).startsWith(burnSelf));

    const background = () => page.$eval("body", (body) => body.ownerDocument.defaultView.getComputedStyle(body).backgroundColor);
    const light = await background();
    await page.keyboard.press("t");
    assert.notEqual(await background(), light);
  }));

await test("a thread and a range of time leave only their functions", () =>
  visit("page.html", async (page) => {
    const phases = async () =>
      (await cells(page, "#functions")).map((row) => row[2]).filter((name) => ["parse", "helper"].includes(name));
    await page.selectOption("#thread", await page.getAttribute("#thread option:has-text('worker')", "value"));
    assert.deepEqual(await phases(), ["helper"]);
    await page.selectOption("#thread", "0");
    const timeline = page.locator("#timeline canvas");
    await timeline.dragTo(timeline, { sourcePosition: { x: 1, y: 20 }, targetPosition: { x: 500, y: 20 } });
    assert.deepEqual(await phases(), ["parse"]);
    await page.selectOption("#event", { index: 1 });
    assert.match(await page.textContent("#summary"), /page-faults/);
  }));

await test("a comparison shows what grew", () =>
  visit("diff.html", async (page) => {
    await page.keyboard.press("ArrowDown");
    assert.match(await page.textContent("#status span"), /\+\d+\.\d\d% from/);
    await page.keyboard.press("ArrowRight");
    assert.match(await page.textContent("#status span"), /−\d+\.\d\d% from/);
  }));

await test("the SVG zooms and searches", () =>
  visit("graph.svg", async (page) => {
    page.once("dialog", (dialog) => dialog.accept("</script>"));
    await page.click("#search");
    assert.equal(await page.textContent("#search"), `${hostileTotal} match`);
    await page.locator(".match").first().click();
    assert.equal(await page.locator(".match text").first().textContent(), hostile);
    assert.equal(await page.locator(".match rect").first().getAttribute("width"), "1180");
  }));

await browser.close();
