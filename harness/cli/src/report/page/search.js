// The search box of the report page.

// Maps each search word that names a state to the states that it matches.
const STATE_WORDS = new Map([
  ...["passed", "flaky", "xfailed", "skipped"].map((state) => [state, [state]]),
  ["failed", ["failed", "crash", "timeout"]],
  ["no result", ["missing"]],
]);

// Extra text to search for a state, so that the tables' column names find those results too.
const SYNONYMS = { crash: "crashed", timeout: "timeout timed out" };

// Splits a query into terms, each with a predicate `holds(result)`. A term that names a state or a
// device matches only that state or device. Any other word matches any part of the result's text.
function termsOf(query, devices) {
  const [rest, terms] = [query.toLowerCase().split(/\s+/).filter(Boolean), []];
  while (rest.length) {
    const [word, next] = rest;
    const pair = `${word} ${next}`;
    const isNumbered = /^\d+$/.test(next) && devices.some((name) => name.startsWith(`${word} `));
    // A device's id may be a UUID, and a prefix of it is enough.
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

// Makes the search box list the matching results, with failed and missing results first.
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

