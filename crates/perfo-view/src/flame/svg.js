// Zoom and search for the SVG. A box is a group of a title, one or two rectangles and a label.

const boxes = [...document.querySelectorAll("g[data-span]")].map((group) => {
  const [start, weight, depth] = (group.getAttribute("data-span") ?? "").split(" ").map(Number);
  const title = group.children[0].textContent ?? "";
  const [body, waiting] = group.querySelectorAll("rect");
  const waited = waiting ? waiting.width.baseVal.value / body.width.baseVal.value : 0;
  return { group, start, weight, depth, body, waiting, waited, name: title.slice(0, title.lastIndexOf(" (")) };
});
const [left, fullWidth] = [boxes[0].body.x.baseVal.value, boxes[0].body.width.baseVal.value];

/** @param {typeof boxes[0]} target */
function zoom(target) {
  for (const { group, start, weight, depth, body, waiting, waited, name } of boxes) {
    const from = Math.max(0, start - target.start);
    const to = Math.min(target.weight, start + weight - target.start);
    group.setAttribute("display", to > from ? "inline" : "none");
    if (to <= from) continue;
    const [x, width] = [left + (fullWidth * from) / target.weight, (fullWidth * (to - from)) / target.weight];
    group.setAttribute("opacity", depth < target.depth ? "0.55" : "1");
    [body.x.baseVal.value, body.width.baseVal.value] = [x, width];
    if (waiting) [waiting.x.baseVal.value, waiting.width.baseVal.value] = [x + width * (1 - waited), width * waited];
    const label = group.children[group.children.length - 1];
    const room = Math.floor((width - 6) / 6.7);
    label.setAttribute("x", String(x + 3));
    label.textContent = name.length <= room ? name : room < 3 ? "" : `${name.slice(0, room - 1)}…`;
  }
}

/** @param {Element} control */
function search(control) {
  const query = prompt("Find functions whose name contains") ?? "";
  let [matched, end] = [0, 0];
  for (const { group, name, start, weight } of boxes) {
    const matches = query !== "" && name.includes(query);
    group.classList.toggle("match", matches);
    // Callers come first, so a box that starts before `end` is already counted.
    if (matches && start >= end) [matched, end] = [matched + weight, start + weight];
  }
  control.textContent = query ? `${((100 * matched) / boxes[0].weight).toFixed(2)}% match` : "Search";
}

for (const box of boxes) box.group.addEventListener("click", () => zoom(box));
const searchControl = document.getElementById("search");
searchControl?.addEventListener("click", () => search(searchControl));
