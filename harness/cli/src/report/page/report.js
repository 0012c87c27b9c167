// Renders the report page from the constants that report/html.rs writes.

// How many groups of failures one page shows.
const CAUSES_AT_ONCE = 6;

const results = rows.map(([shard, name, variant, state, reason, attempts, failure]) => ({
  shard: shards[shard], name, variant: words[variant], state: words[state], reason: words[reason], attempts, failure,
  devices: attempts.at(-1)?.[3].map((device) => words[device]) ?? [],
}));
const failures = new Map(results.filter((result) => result.failure).map((result) => [result.failure.anchor, result]));
const machines = [...new Set(shards.map((shard) => shard.machine))].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));

function badge({ state, failure }) {
  const properties = { className: `state ${state}`, ...(failure && { href: `#${failure.anchor}` }) };
  return make(failure ? "a" : "span", properties, state === "missing" ? "no result" : state);
}

function failureOf({ anchor, cells }, columns) {
  const { name, failure } = failures.get(anchor);
  const cell = (text, at) => (columns[at] === "seconds" ? `${text} s` : /host|shard|attempts/.test(columns[at]) ? `${columns[at]} ${text}` : text);
  const where = cells.map((text, at) => text !== "-" && cell(text, at)).slice(1).filter(Boolean).join(" · ");
  const output = (text, at) => [failure.outputs.length > 1 && make("p", {}, `Attempt ${at + 1}`), make("pre", { tabIndex: 0 }, text)];
  const content = () => [make("a", { href: `#${anchor}` }, "Link to this failure"), command(failure.command), ...failure.outputs.flatMap(output)];
  return fold([make("code", {}, name), " ", make("small", {}, where)], content, { id: anchor });
}

// Whether a section's rows expand to show a failure's output. Other sections link to those rows.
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
  const one = (group) => fold(summaryOf(group), () => groupBody(section, group), { className: "cause" });
  return paged(section.groups, size, (page) => page.map(one));
}

// Renders a table with a row per test and a column per machine. Each cell lists the test's
// variants.
function grid() {
  const tests = new Map();
  for (const result of results) {
    const { name, variant, shard } = result;
    const stem = variant && name.endsWith(`::${variant}`) ? name.slice(0, -variant.length - 2) : name;
    const key = `${shard.binary}\n${stem}`;
    (tests.get(key) ?? tests.set(key, { stem, binary: shard.binary, all: [] }).get(key)).all.push(result);
  }
  const mark = (result) => make("div", {}, badge(result), " ", result.variant, " ", make("small", {}, result.reason));
  const orNone = (marks) => (marks.length ? marks : make("small", {}, "not in its run"));
  const on = (all, machine) => orNone(all.filter(({ shard }) => shard.machine === machine).map(mark));
  const line = ({ stem, binary, all }) => [make("code", {}, stem), binary, ...machines.map((machine) => make("div", {}, on(all, machine)))];
  return paged([...tests.values()], 50, (page) => table(["test", "binary", ...machines], page.map(line)));
}

// Tests that no run selected have no result. Take them from their section, so that search finds
// them.
const neverRan = report.sections.find((section) => section.title === "Ran on no machine")?.groups ?? [];
const unselected = neverRan.filter(({ heading }) => /^\d+ × not selected \([^;]*$/.test(heading)).flatMap(({ rows }) =>
  rows.map(({ cells: [name, binary] }) => ({ name, shard: { binary, machine: "" }, state: "skipped", reason: "not selected", devices: [] })));

const folds = new Map(report.sections.map((section) => [section, fold(title(section.title, size(section)), () => groups(section, 25))]));
const causes = report.failures.groups.length > 0 &&
  make("section", { id: "causes" }, make("h2", {}, `${count(size(report.failures), "failure")} from ${count(report.failures.groups.length, "cause")}`), groups(report.failures, CAUSES_AT_ONCE));
const onMachine = (machine) => make("div", {}, make("h3", {}, machine),
  timeline(shards.filter((shard) => shard.machine === machine && !shard.is_missing), results.filter(({ shard }) => shard.machine === machine)));

document.getElementById("date").textContent = report.date;
document.querySelector("main").append(
  make("div", {},
    make("p", { className: report.passed ? "headline" : "headline bad" }, report.headline),
    problemsOf(report),
    searchAmong([...results, ...unselected], badge),
    causes,
    make("section", { id: "sections" },
      [...folds.values()],
      fold(title("Tests by machine and variant", results.length), grid, { id: "grid" }),
      fold(title("Timelines", machines.length), () => machines.map(onMachine), { id: "timelines" }),
    ),
  ),
);

// Expands the sections and turns the pages that lead to the failure named in the URL's hash.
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
// A click on a link to the current hash fires no `hashchange` event.
addEventListener("click", (event) => {
  if (!location.hash || event.target.closest("a")?.hash !== location.hash || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  follow();
});
follow();
