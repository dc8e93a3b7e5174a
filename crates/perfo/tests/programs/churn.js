// Spends most of its time on one line, which is reached from JavaScript through a built-in function.
function churnNumbers(count) {
  let x = 1;
  for (let i = 0; i < count; i++) x = (Math.imul(x, x) + i) | 0;
  return x;
}

function outer() {
  return JSON.stringify({ toJSON: () => churnNumbers(1e6) });
}

while (process.cpuUsage().user < 500_000) outer();
