// Renders the history page from the constants that history/html.rs writes.

// The label and CSS class for each letter of a test's history.
const LETTERS = {
  ".": ["passed", "passed"], F: ["failed", "failed"], f: ["flaky", "flaky"], x: ["xfailed", "xfailed"],
  q: ["quarantined", "quarantined"], s: ["skipped", "skipped"], "?": ["no result", "missing"], "-": ["not in the run", "absent"],
};

const tests = rows.map(([suite, name, letters, times, causes]) => ({ name, binary: suites[suite][0], machine: suites[suite][1], letters, times, causes }));
const keyOf = (...parts) => parts.join("\n");
const byKey = new Map(tests.map((test) => [keyOf(test.name, test.binary, test.machine), test]));

// Expands a test's letters into one object per run. `test.causes` has no entries for passes.
function cellsOf(test) {
  let next = 0;
  return [...test.letters].map((letter, at) => {
    const [[word, className], [run, date]] = [LETTERS[letter], runs[at]];
    const why = letter === "." ? "" : causes[test.causes[next++]].filter(Boolean).join(" ");
    return { letter, word, className, run, date, why, time: test.times[at] };
  });
}

// Draws a bar for each run. The height of a pass shows its duration, relative to the test's longest
// pass. Other results show their letter.
function strip(cells) {
  const longest = cells.reduce((most, { letter, time }) => (letter === "." ? Math.max(most, time) : most), 100);
  const bar = ({ letter, word, className, run, why, time }) => {
    const element = make("i", { className, title: `${run}: ${word}, ${time / 1000} s\n${why}`.trim() }, !".-".includes(letter) && letter);
    if (letter === ".") element.style.height = `${15 + (70 * time) / longest}%`;
    return element;
  };
  const ariaLabel = `failed in ${cells.filter(({ letter }) => "Ff".includes(letter)).length} of ${count(cells.length, "run")}`;
  return make("span", { className: "strip", role: "img", ariaLabel }, cells.map(bar));
}

const badge = (word, className) => make("span", { className: `state ${className}` }, word);

// Renders a test's name and strip of runs, which expands to a table of those runs.
function line(test, notes = [], show = (text) => text) {
  const cells = cellsOf(test);
  const row = ({ letter, word, className, run, date, why, time }) => [badge(word, className), run, date, ".Ffx".includes(letter) ? (time / 1000).toFixed(3) : "", why];
  const content = () => paged(cells.toReversed(), 31, (page) => table(["state", "run", "started", "seconds", "why"], page.map(row)));
  const name = make("span", {}, make("code", {}, show(test.name)), " ", make("small", {}, show([test.binary, test.machine, ...notes].join(" · "))));
  return fold(make("span", { className: "series" }, name, strip(cells)), content);
}

function sectionOf(section) {
  const { columns, groups } = section;
  if (!groups[0].heading) {
    return fold(title(section.title, size(section)), () => paged(groups[0].rows, 31, (page) => table(columns, page.map((row) => row.cells))));
  }
  // A row's first three cells identify the test, and its last cell is the strip as text.
  const notes = (cells) => cells.map((text, at) => text !== "-" && `${columns[at]}: ${text}`).slice(3, -1).filter(Boolean);
  const row = ({ cells }) => line(byKey.get(keyOf(...cells.slice(0, 3))), notes(cells));
  const group = (it) => make("div", { className: "group" }, make("p", {}, summaryOf(it)), paged(it.rows, 5, (page) => page.map(row)));
  const element = fold(title(section.title, size(section)), () => paged(groups, 4, (page) => page.map(group)));
  element.unfold();
  return element;
}

function find(query) {
  const wanted = query.toLowerCase().split(/\s+/);
  const textOf = (test) => (test.text ??= keyOf(test.name, test.binary, test.machine, ...new Set(test.causes.map((at) => causes[at][0]))).toLowerCase());
  const found = tests.filter((test) => wanted.every((word) => textOf(test).includes(word)));
  return [found, (page) => page.map((test) => line(test, [], (text) => marked(text, wanted)))];
}

document.getElementById("date").textContent = report.date;
document.querySelector("main").append(
  make("div", {},
    make("p", { className: report.passed ? "headline" : "headline bad" }, report.headline),
    problemsOf(report),
    make("p", { className: "legend" }, Object.values(LETTERS).map((it) => badge(...it)), make("small", {}, "Runs go from old to new. A pass is as high as its time.")),
    searchable(find),
    make("section", { id: "sections" },
      [report.failures, ...report.sections].filter((section) => section.groups.length).map(sectionOf),
      fold(title("All tests", tests.length), () => paged(tests, 50, (page) => page.map((test) => line(test))), { id: "all" }),
    ),
  ),
);
