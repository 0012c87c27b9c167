// DOM helpers that the report page and the history page share.

// Creates an element. String children become text nodes, never markup; empty children are dropped.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

const count = (number, noun, plural = `${noun}s`) => `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;

// Creates a collapsed `details` element. `content` is called only when it is first opened.
function fold(summary, content, properties = {}) {
  const element = make("details", properties, make("summary", {}, summary));
  let body;
  element.unfold = () => {
    element.open = true;
    return (body ??= element.appendChild(make("div", {}, content())));
  };
  element.addEventListener("toggle", () => element.open && element.unfold());
  return element;
}

// Creates a list that shows `size` items at a time, rendered by `show`. Its method `reveal(index)`
// turns to the page with that item.
function paged(items, size, show) {
  const [page, status] = [make("div"), make("span", { className: "muted" })];
  let first = 0;
  const turn = (to) => {
    if (to < 0 || (to > 0 && to >= items.length)) return;
    first = to;
    page.replaceChildren(...[show(items.slice(first, first + size))].flat());
    status.textContent = `${first + 1} to ${Math.min(first + size, items.length)} of ${items.length}`;
  };
  const button = (text, step) => make("button", { onclick: () => turn(first + step) }, text);
  const pager = items.length > size && make("div", { className: "pager" }, button("Previous", -size), button("Next", size), status);
  turn(0);
  return Object.assign(make("div", { className: "paged" }, page, pager), { reveal: (at) => turn(at - (at % size)) });
}

function table(columns, lines, total) {
  const line = (tag, cells) => make("tr", {}, cells.map((cell) => make(tag, {}, cell)));
  const parts = [make("thead", {}, line("th", columns)), make("tbody", {}, lines.map((cells) => line("td", cells)))];
  return make("div", { className: "scroll", tabIndex: 0 }, make("table", {}, parts, total && make("tfoot", {}, line("td", total))));
}

// Shows a shell command with a button that copies it.
function command(text) {
  const code = make("pre", {}, text);
  const copy = async ({ target }) => {
    // The clipboard API is missing on pages that are not served securely, so select the text too.
    getSelection().selectAllChildren(code);
    await navigator.clipboard?.writeText(text).then(() => (target.textContent = "Copied"), () => {});
  };
  return make("div", { className: "command" }, code, make("button", { onclick: copy }, "Copy"));
}

// Returns `text` with the search words in `wanted` highlighted.
function marked(text, wanted) {
  const pattern = new RegExp(`(${wanted.map((word) => word.replace(/\W/g, "\\$&")).join("|")})`, "i");
  return make("span", {}, text.split(pattern).map((part, at) => (at % 2 ? make("mark", {}, part) : part)));
}

const title = (text, note) => [make("h2", {}, text), " ", make("small", {}, note)];
const size = (section) => section.groups.reduce((sum, group) => sum + group.rows.length, 0);
const summaryOf = ({ heading, notes }) => [make("b", {}, heading), make("small", {}, notes.join(" · "))];
const problemsOf = ({ problems }) => problems.length > 0 &&
  make("section", { id: "problems" }, paged(problems, 4, (page) => page.map((text) => make("p", { className: "problem" }, text))));

// Creates the section that shows the matches for the search box, and hides nothing else on the
// page. `find(query)` returns the matches, and a function that renders one page of them.
function searchable(find) {
  const [box, found] = [document.getElementById("search"), make("h2", { role: "status" })];
  const section = make("section", { id: "matches", hidden: true });
  box.addEventListener("input", () => {
    section.hidden = !box.value.trim();
    if (section.hidden) return;
    const [all, show] = find(box.value.trim());
    found.textContent = count(all.length, "match", "matches");
    section.replaceChildren(found, all.length ? paged(all, 15, show) : "");
  });
  addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== box) {
      event.preventDefault();
      box.focus();
    }
  });
  return section;
}

