const CAUSES_AT_ONCE = 6;

const results = rows.map(([shard, name, variant, state, reason, attempts, failure]) => ({
  shard: shards[shard], name, variant: words[variant], state: words[state], reason: words[reason], attempts, failure,
}));
const failures = new Map(results.filter((result) => result.failure).map((result) => [result.failure.anchor, result]));
const machines = [...new Set(shards.map((shard) => shard.machine))].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));

function badge({ state, failure }) {
  const properties = { className: `state ${state}`, ...(failure && { href: `#${failure.anchor}` }) };
  return make(failure ? "a" : "span", properties, state === "missing" ? "no result" : state);
}

function failureOf({ anchor, cells }, columns) {
  const { name, failure } = failures.get(anchor);
  const cell = (text, at) => (columns[at] === "seconds" ? `${text} s` : /shard|attempts/.test(columns[at]) ? `${columns[at]} ${text}` : text);
  const where = cells.map(cell).slice(1).filter((text) => text !== "-").join(" · ");
  const output = (text, at) => [failure.outputs.length > 1 && make("p", {}, `Attempt ${at + 1}`), make("pre", { tabIndex: 0 }, text)];
  const content = () => [make("a", { href: `#${anchor}` }, "Link to this failure"), command(failure.command), ...failure.outputs.flatMap(output)];
  return fold([make("code", {}, name), " ", make("small", {}, where)], content, { id: anchor });
}

// The sections whose rows open onto their output. Others link to those.
const holdsFailures = (section) => section === report.failures || section.title === "Flaky";

function groupBody(section, { quote, command: text, rows, total, picture }) {
  const cells = ({ anchor, cells: [first, ...rest] }) => [anchor ? make("a", { href: `#${anchor}` }, first) : first, ...rest];
  const show = holdsFailures(section)
    ? (page) => page.map((row) => failureOf(row, section.columns))
    : (page) => table(section.columns, page.map(cells), total);
  return [quote && make("pre", { tabIndex: 0 }, quote), text && command(text), picture && differencePicture(picture), paged(rows, 25, show)];
}

function groups(section, size) {
  if (!section.groups[0].heading) return groupBody(section, section.groups[0]);
  const summary = ({ heading, notes }) => [make("b", {}, heading), make("small", {}, notes.join(" · "))];
  const one = (group) => fold(summary(group), () => groupBody(section, group), { className: "cause" });
  return paged(section.groups, size, (page) => page.map(one));
}

// A row for each test, and in each machine's column its variants.
function grid() {
  const tests = new Map();
  for (const result of results) {
    const { name, variant, shard } = result;
    const stem = variant && name.endsWith(`::${variant}`) ? name.slice(0, -variant.length - 2) : name;
    const key = `${shard.binary}\n${stem}`;
    (tests.get(key) ?? tests.set(key, { stem, binary: shard.binary, all: [] }).get(key)).all.push(result);
  }
  const mark = (result) => make("div", {}, badge(result), " ", result.variant, " ", make("small", {}, result.reason));
  const orNone = (marks) => (marks.length ? marks : badge({ state: "missing" }));
  const on = (all, machine) => orNone(all.filter(({ shard }) => shard.machine === machine).map(mark));
  const line = ({ stem, binary, all }) => [make("code", {}, stem), binary, ...machines.map((machine) => make("div", {}, on(all, machine)))];
  return paged([...tests.values()], 50, (page) => table(["test", "binary", ...machines], page.map(line)));
}

const title = (text, note) => [make("h2", {}, text), " ", make("small", {}, note)];
const size = (section) => section.groups.reduce((sum, group) => sum + group.rows.length, 0);
const folds = new Map(report.sections.map((section) => [section, fold(title(section.title, size(section)), () => groups(section, 25))]));
const matches = make("section", { id: "matches", hidden: true });
const found = make("h2", { role: "status" });
const causes = report.failures.groups.length > 0 &&
  make("section", { id: "causes" }, make("h2", {}, `${count(size(report.failures), "failure")} from ${count(report.failures.groups.length, "cause")}`), groups(report.failures, CAUSES_AT_ONCE));
const onMachine = (machine) => [make("h3", {}, machine), timeline(results.filter(({ shard }) => shard.machine === machine))].flat();

document.getElementById("date").textContent = report.date;
document.querySelector("main").append(
  make("div", {},
    make("p", { className: report.passed ? "headline" : "headline bad" }, report.headline),
    report.problems.length > 0 &&
      make("section", { id: "problems" }, paged(report.problems, 4, (page) => page.map((text) => make("p", { className: "problem" }, text)))),
    matches,
    causes,
    make("section", { id: "sections" },
      [...folds.values()],
      fold(title("Tests by machine and variant", results.length), grid, { id: "grid" }),
      fold(title("Timelines", machines.length), () => machines.flatMap(onMachine), { id: "timelines" }),
    ),
  ),
);

// Opens what lies on the way to the failure that the address names.
function follow() {
  const anchor = location.hash.slice(1);
  const isIt = (row) => row.anchor === anchor;
  const section = [report.failures, ...report.sections].find((it) => holdsFailures(it) && it.groups.some((group) => group.rows.some(isIt)));
  if (!section) return;
  const at = section.groups.findIndex((group) => group.rows.some(isIt));
  let list = (folds.get(section)?.unfold() ?? causes).querySelector(".paged");
  if (section.groups[at].heading) {
    list.reveal(at);
    list = list.firstChild.children[at % CAUSES_AT_ONCE].unfold().querySelector(".paged");
  }
  list.reveal(section.groups[at].rows.findIndex(isIt));
  const target = document.getElementById(anchor);
  target.unfold();
  target.classList.add("linked");
  target.firstChild.focus();
  target.scrollIntoView();
}
addEventListener("hashchange", follow);
follow();

// The tests that no run selected have no result, and are found through their section.
const neverRan = report.sections.find((section) => section.title === "Ran on no machine")?.groups ?? [];
const unselected = neverRan.filter(({ heading }) => /^\d+ × not selected \([^;]*$/.test(heading)).flatMap(({ rows }) =>
  rows.map(({ cells: [name, binary] }) => ({ name, shard: { binary, machine: "", shard: "" }, state: "skipped", reason: "not selected", attempts: [] })));
const devicesOf = ({ attempts }) => attempts.at(-1)?.[3].map((device) => words[device]).join(", ") ?? "";
const searchable = [...results, ...unselected];
for (const result of searchable) {
  const { name, shard, state, reason, failure } = result;
  const parts = [name, shard.binary, shard.machine, state === "missing" ? "no result" : state, reason, devicesOf(result), ...(failure?.outputs ?? [])];
  result.text = parts.join("\n").toLowerCase();
}

// A search adds a list of its own, and hides nothing.
const search = document.getElementById("search");
search.addEventListener("input", () => {
  const wanted = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  matches.hidden = wanted.length === 0;
  if (matches.hidden) return;
  const [bad, others] = [[], []];
  for (const result of searchable) {
    if (wanted.every((word) => result.text.includes(word))) (result.failure || result.state === "missing" ? bad : others).push(result);
  }
  const all = bad.concat(others);
  const texts = (result) => [result.name, result.shard.binary, result.shard.machine, devicesOf(result), result.reason];
  const line = (result) => [badge(result), ...texts(result).map((text) => make("span", {}, marked(text, wanted)))];
  found.textContent = count(all.length, "match", "matches");
  const columns = ["state", "test", "binary", "machine", "device", "why"];
  matches.replaceChildren(found, all.length ? paged(all, 15, (page) => table(columns, page.map(line))) : "");
});
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
