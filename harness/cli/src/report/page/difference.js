// Draws a difference between two arrays of numbers, from a `Picture` of numbers/picture.rs.

// The label and colour of each state of two values, in the order of `PairState` in picture.rs.
const STATES = [["equal", "#8883"], ["within the tolerance", "#4c9be8"], ["beyond the tolerance", "#e8590c"], ["NaN or infinite", "#9c36b5"]];

// Formats a flat, row-major index as an index into `shape`, such as "[2, 5]".
function indexIn(shape, flat) {
  const strides = shape.map((_, axis) => shape.slice(axis + 1).reduce((product, length) => product * length, 1));
  return `[${shape.map((length, axis) => Math.floor(flat / strides[axis]) % length).join(", ")}]`;
}

// Draws a map of where the arrays differ. Each cell has the colour of its worst value.
function differenceMap({ shape, cell: [across, down], rows }) {
  const [width, height] = [shape.at(-1), shape.slice(0, -1).reduce((product, length) => product * length, 1)];
  const canvas = make("canvas", { width: rows[0].length, height: rows.length, role: "img", ariaLabel: "Where the values differ" });
  const side = Math.min(24, Math.floor(768 / canvas.width), Math.floor(384 / canvas.height));
  Object.assign(canvas.style, { width: `${side * canvas.width}px`, height: `${Math.max(24, side * canvas.height)}px` });
  const pen = canvas.getContext("2d");
  rows.forEach((row, y) => [...row].forEach((state, x) => {
    pen.fillStyle = STATES[state][1];
    pen.fillRect(x, y, 1, 1);
  }));
  const layout = shape.length > 1 ? `Shape [${shape.join(", ")}], with the last axis across` : count(width, "value");
  const pointed = make("p", { className: "muted" }, `${layout}. Point at a cell for its indices.`);
  canvas.onpointermove = ({ offsetX, offsetY }) => {
    const cellAt = (offset, cells, pixels) => Math.max(0, Math.min(cells - 1, Math.floor((offset * cells) / pixels)));
    const [x, y] = [cellAt(offsetX, canvas.width, canvas.clientWidth), cellAt(offsetY, canvas.height, canvas.clientHeight)];
    const first = y * down * width + x * across;
    const last = (Math.min(height, (y + 1) * down) - 1) * width + Math.min(width, (x + 1) * across) - 1;
    pointed.textContent = `${indexIn(shape, first)}${last > first ? ` to ${indexIn(shape, last)}` : ""}: ${STATES[rows[y][x]][0]}`;
  };
  return [canvas, pointed];
}

// Draws a histogram of the absolute errors by order of magnitude. Bar lengths are logarithmic, so
// that one value among millions is visible.
function errorSpread({ spread }) {
  const longest = Math.log1p(Math.max(...spread.flatMap(([, counts]) => counts)));
  const bar = (number, state) => {
    const element = make("span", { className: "bar" });
    Object.assign(element.style, { width: `${(80 * Math.log1p(number)) / longest}%`, background: STATES[state][1] });
    return make("div", {}, element, ` ${number.toLocaleString("en")}`);
  };
  const line = ([power, counts]) =>
    make("div", { className: "lane" }, make("span", {}, `error 1e${power} to 1e${power + 1}`), make("div", {}, counts.map((number, at) => number > 0 && bar(number, at + 1))));
  return make("div", { className: "spread" }, spread.map(line));
}

function differencePicture(picture) {
  const key = (number, state) => {
    const swatch = make("span", { className: "bar" });
    swatch.style.background = STATES[state][1];
    return number > 0 && make("span", {}, swatch, ` ${number.toLocaleString("en")} ${STATES[state][0]}`);
  };
  return make("figure", {}, make("figcaption", {}, picture.totals.map(key)), differenceMap(picture), errorSpread(picture));
}
