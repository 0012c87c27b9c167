// The words that stand for a state, and the states that each finds.
const STATE_WORDS = new Map([
  ...["passed", "flaky", "xfailed", "skipped"].map((state) => [state, [state]]),
  ["failed", ["failed", "crash", "timeout"]],
  ["no result", ["missing"]],
]);

// What a result's text also has, so that the words of the tables find it.
const SYNONYMS = { crash: "crashed", timeout: "timeout timed out" };

// The terms of a query, each with its test of a result. A state or a device is looked for as a whole, and only as
// that. Any other word may be any part of the result's text.
function termsOf(query, devices) {
  const [rest, terms] = [query.toLowerCase().split(/\s+/).filter(Boolean), []];
  while (rest.length) {
    const [word, next] = rest;
    const pair = `${word} ${next}`;
    const isNumbered = /^\d+$/.test(next) && devices.some((name) => name.startsWith(`${word} `));
    // A device's id may be a UUID, of which the start will do.
    const named = devices.filter((name) => (isNumbered ? name === pair : name.startsWith(pair)));
    const isDevice = isNumbered || named.length > 0;
    const text = rest.splice(0, isDevice || STATE_WORDS.has(pair) ? 2 : 1).join(" ");
    const states = STATE_WORDS.get(text);
    const holds = isDevice ? (result) => result.devices.some((name) => named.includes(name.toLowerCase()))
      : states ? (result) => states.includes(result.state)
      : (result) => result.text.includes(text);
    terms.push({ text, holds });
  }
  return terms;
}

// Makes the search box list the results that match, the bad ones first.
function searchAmong(results, badge) {
  for (const result of results) {
    const { name, shard, state, reason, devices, failure } = result;
    const parts = [name, shard.binary, shard.machine, shard.host, SYNONYMS[state], reason, ...devices, ...(failure?.outputs ?? [])];
    result.text = parts.join("\n").toLowerCase();
  }
  const devices = [...new Set(results.flatMap((result) => result.devices))].map((name) => name.toLowerCase());
  return searchable((query) => {
    const [terms, bad, others] = [termsOf(query, devices), [], []];
    for (const result of results) {
      if (terms.every((term) => term.holds(result))) (result.failure || result.state === "missing" ? bad : others).push(result);
    }
    const texts = (result) => [result.name, result.shard.binary, result.shard.machine, result.devices.join(", "), result.reason];
    const line = (result) => [badge(result), ...texts(result).map((text) => marked(text, terms.map((term) => term.text)))];
    return [bad.concat(others), (page) => table(["state", "test", "binary", "machine", "device", "why"], page.map(line))];
  });
}

