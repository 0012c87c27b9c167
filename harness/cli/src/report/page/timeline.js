const COLOURS = { passed: "#2b7a3b", failed: "#e03131", flaky: "#2b7a3b", xfailed: "#6f5bc4", skipped: "#868e96" };

function duration(seconds) {
  const [unit, size] = [["h", 3600], ["min", 60]].find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Number((seconds / size).toPrecision(3))} ${unit}`;
}

// How long at least one of the bars lasts.
function busy(bars) {
  let [total, reached] = [0, -Infinity];
  for (const { start, end } of bars.toSorted((a, b) => a.start - b.start)) {
    total += Math.max(0, end - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  return total;
}

// One machine's results, by the clock: a lane for each device, and for each shard or else each worker.
function timeline(results) {
  const differ = (field) => results.some(({ shard }) => shard[field] !== results[0].shard[field]);
  const [hasHosts, hasShards] = [differ("host"), differ("shard")];
  const [devices, others] = [new Map(), new Map()];
  let [first, last] = [Infinity, -Infinity];
  for (const result of results) {
    const { shard, attempts } = result;
    attempts.forEach(([from, length, worker, leased], number) => {
      const start = shard.started + from / 1000;
      const bar = { start, end: start + length / 1000, result, state: number + 1 < attempts.length ? "failed" : result.state };
      [first, last] = [Math.min(first, start), Math.max(last, bar.end)];
      const add = (lanes, name) => (lanes.get(name) ?? lanes.set(name, []).get(name)).push(bar);
      leased.forEach((device) => add(devices, hasHosts ? `${shard.host} ${words[device]}` : words[device]));
      add(others, hasShards ? `shard ${shard.shard}` : `worker ${worker}`);
    });
  }
  if (!others.size) return make("p", {}, "No test ran here.");
  const span = Math.max(last - first, 0.001);
  const pointed = make("p", { className: "muted" }, "Point at a bar for its test.");

  function lane([name, bars]) {
    const canvas = make("canvas", { width: 1000, height: 1, role: "img", ariaLabel: `${count(bars.length, "attempt")}` });
    const [pen, x] = [canvas.getContext("2d"), (time) => Math.min(997, Math.floor((1000 * (time - first)) / span))];
    const inOrder = bars.toSorted((a, b) => (a.state === "failed") - (b.state === "failed"));
    for (const { start, end, state } of inOrder) {
      pen.fillStyle = COLOURS[state];
      pen.fillRect(x(start), 0, Math.max(state === "failed" ? 3 : 1, x(end) - x(start) - 1), 1);
    }
    canvas.onpointermove = ({ offsetX }) => {
      const at = (1000 * offsetX) / canvas.clientWidth;
      const bar = inOrder.findLast(({ start, end }) => x(start) <= at && at <= x(end) + 3);
      if (bar) pointed.textContent = `${bar.result.name}: ${bar.state}, ${duration(bar.end - bar.start)}`;
    };
    const share = make("small", {}, ` ${Math.round((100 * busy(bars)) / span)}% busy`);
    return make("div", { className: "lane" }, make("span", {}, name, share), canvas);
  }

  const byName = (lanes) => [...lanes].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
  const ticks = () => [0, 0.5, 1].map((part) => make("span", {}, duration(part * span)));
  const axis = () => make("div", { className: "lane" }, make("span"), make("div", { className: "axis" }, ticks()));
  return [paged([...byName(devices), ...byName(others)], 24, (lanes) => [...lanes.map(lane), axis()]), pointed];
}

