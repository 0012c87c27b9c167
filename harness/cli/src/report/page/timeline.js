// Draws the report page's timelines, which show when each device and worker was busy.

// The colour of a bar, by the state of its attempt.
const COLOURS = { passed: "#2b7a3b", failed: "#e03131", flaky: "#2b7a3b", xfailed: "#6f5bc4", skipped: "#868e96" };

function duration(seconds) {
  const [unit, size] = [["h", 3600], ["min", 60]].find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Number((seconds / size).toPrecision(3))} ${unit}`;
}

// Returns the total time that the bars cover, counting overlaps once.
function busy(bars) {
  let [total, reached] = [0, -Infinity];
  for (const { start, end } of bars.toSorted((a, b) => a.start - b.start)) {
    total += Math.max(0, end - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  return total;
}

// Draws one lane of bars, which can be explored by mouse, touch or arrow keys. `x` maps a time to a
// position from 0 to 1000. The element `pointed` shows the selected bar's details.
function barsCanvas(name, bars, x, pointed) {
  const canvas = make("canvas", { width: 1000, height: 1, tabIndex: 0, role: "group", ariaLabel: `${name}: ${count(bars.length, "attempt")}` });
  const [pen, cursor] = [canvas.getContext("2d"), make("i", { hidden: true })];
  bars.sort((a, b) => a.start - b.start);
  // Failures are drawn last, so that nothing hides them.
  const drawn = bars.toSorted((a, b) => (a.colour === "failed") - (b.colour === "failed"));
  for (const { start, end, colour } of drawn) {
    pen.fillStyle = COLOURS[colour];
    pen.fillRect(x(start), 0, Math.max(colour === "failed" ? 3 : 1, x(end) - x(start) - 1), 1);
  }
  let chosen = -1;
  const choose = (position) => {
    if (!bars[position]) return;
    const { result, colour, start, end } = bars[(chosen = position)];
    const test = result.failure ? make("a", { href: `#${result.failure.anchor}` }, result.name) : result.name;
    pointed.replaceChildren(test, `: ${colour}, ${duration(end - start)}`);
    Object.assign(cursor.style, { left: `${x(start) / 10}%`, width: `${(x(end) - x(start)) / 10}%` });
    pointed.cursor?.toggleAttribute("hidden", true);
    (pointed.cursor = cursor).hidden = false;
  };
  canvas.onpointermove = canvas.onpointerdown = ({ offsetX }) => {
    const at = (1000 * offsetX) / canvas.clientWidth;
    const distance = ({ start, end }) => Math.max(0, x(start) - at, at - x(end) - 3);
    choose(bars.indexOf(drawn.reduce((best, bar) => (distance(bar) <= distance(best) ? bar : best), drawn[0])));
  };
  canvas.onkeydown = (event) => {
    const position = { ArrowLeft: Math.max(chosen - 1, 0), ArrowRight: chosen + 1, Home: 0, End: bars.length - 1 }[event.key];
    if (position !== undefined) event.preventDefault();
    if (event.key === "Enter") pointed.querySelector("a")?.click();
    choose(position);
  };
  canvas.onfocus = () => choose(Math.max(chosen, 0));
  return make("div", { className: "bars" }, canvas, cursor);
}

// Draws one machine's timeline: a lane per device, and a lane per shard (per worker if there is
// only one shard).
function timeline(shards, results) {
  const differ = (field) => shards.some((shard) => shard[field] !== shards[0][field]);
  const [hasHosts, hasShards] = [differ("host"), differ("shard")];
  const spans = new Map(shards.map((shard) => [shard, { start: shard.started, end: shard.started + (shard.seconds ?? 0) }]));
  const [devices, others] = [new Map(), new Map()];
  // A lane's "% busy" is relative to the duration of the shards that had that lane.
  const laneOf = (lanes, name, shard) => {
    const lane = lanes.get(name) ?? lanes.set(name, { bars: [], spans: new Set() }).get(name);
    lane.spans.add(spans.get(shard));
    return lane;
  };
  const deviceLane = (device, shard) => laneOf(devices, hasHosts ? `${shard.host} ${device}` : device, shard);
  shards.forEach((shard) => shard.devices.forEach((device) => deviceLane(device, shard)));
  for (const result of results) {
    const { shard, attempts, state } = result;
    attempts.forEach(([from, length, worker, leased], number) => {
      const [start, span] = [shard.started + from / 1000, spans.get(shard)];
      const colour = number + 1 < attempts.length || !(state in COLOURS) ? "failed" : state;
      const bar = { start, end: start + length / 1000, result, colour };
      span.end = Math.max(span.end, bar.end);
      leased.forEach((device) => deviceLane(words[device], shard).bars.push(bar));
      laneOf(others, hasShards ? `shard ${shard.shard}` : `worker ${worker}`, shard).bars.push(bar);
    });
  }
  if (!others.size && !devices.size) return make("p", {}, "No test ran here.");
  const first = [...spans.values()].reduce((least, { start }) => Math.min(least, start), Infinity);
  const whole = [...spans.values()].reduce((most, { end }) => Math.max(most, end - first), 0.001);
  const x = (time) => Math.min(997, Math.floor((1000 * (time - first)) / whole));
  const pointed = make("p", { className: "pointed", ariaLive: "polite" }, "Point at a bar or tap it, or use the arrow keys in a lane.");

  function lane([name, { bars, spans }]) {
    const share = make("small", {}, ` ${Math.round((100 * busy(bars)) / (busy([...spans]) || 1))}% busy`);
    return make("div", { className: "lane" }, make("span", {}, name, share), barsCanvas(name, bars, x, pointed));
  }

  const byName = (lanes) => [...lanes].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
  const ticks = () => [0, 0.5, 1].map((part) => make("span", {}, duration(part * whole)));
  const axis = () => make("div", { className: "lane" }, make("span"), make("div", { className: "axis" }, ticks()));
  return [paged([...byName(devices), ...byName(others)], 24, (lanes) => [...lanes.map(lane), axis()]), pointed];
}

