"use strict";
const MOST_ROWS = 500;
const $ = (selector) => document.querySelector(selector);
const content = JSON.parse($("#content").textContent);
const { columns, rows } = content.clusters; // A row starts with its label and its size.
const sorting = { column: 1, descending: true };
let chosen = null;

function add(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

function shown(value) {
  if (typeof value !== "number") return value ?? "";
  return Number.isInteger(value) ? String(value) : String(Number(value.toPrecision(7)));
}

function drawTable() {
  const { column, descending } = sorting;
  const order = (a, b) => (a[column] > b[column]) - (a[column] < b[column]);
  rows.sort((a, b) => (descending ? order(b, a) : order(a, b)) || a[0] - b[0]);
  const listed = rows.filter((row, rank) => rank < MOST_ROWS || row[0] === chosen);
  $("tbody").replaceChildren();
  for (const row of listed) {
    const line = add($("tbody"), "tr");
    line.style.setProperty("--colour", content.colours[row[0]]);
    line.ariaSelected = row[0] === chosen;
    line.onclick = () => choose(row[0], true);
    for (const value of row) add(line, "td", shown(value)).classList.toggle("text", typeof value === "string");
  }
  document.querySelectorAll("th").forEach((heading, at) => {
    heading.ariaSort = at !== column ? "none" : descending ? "descending" : "ascending";
  });
  $("#more").textContent = rows.length > MOST_ROWS ? `The first ${MOST_ROWS} in this order are listed.` : "";
}

const model = (name) => Bokeh.documents[0].get_model_by_name(name);

// Fit the box into the frame, at one scale on both axes unless it is a sliver.
function frame([left, bottom, right, top], room) {
  const map = model("map");
  let [width, height] = [(right - left) * room, (top - bottom) * room];
  const shape = map.inner_width / map.inner_height;
  if (content.geographic || (width < 5 * height && height < 5 * width)) {
    width = Math.max(width, height * shape);
    height = width / shape;
  }
  const [x, y] = [(left + right) / 2, (bottom + top) / 2];
  const ranges = [[map.x_range, x, width], [map.y_range, y, height]];
  return ranges.map(([range, middle, span]) => {
    range.setv({ start: middle - span / 2, end: middle + span / 2 });
    return range;
  });
}

let least = 0; // Keeps a cluster at a single address from being zoomed into without end.

function choose(label, zoom) {
  chosen = label;
  const [left, bottom, right, top] = content.boxes[label];
  const gap = Math.max((right - left) / 20, (top - bottom) / 20, least);
  const box = [left - gap, bottom - gap, right + gap, top + gap];
  model("chosen").setv({ left: box[0], bottom: box[1], right: box[2], top: box[3], visible: true });
  if (zoom) frame(box, 2.5);
  drawTable();
  $("[aria-selected=true]").scrollIntoView({ block: "nearest" });
}

document.title = $("h1").textContent = content.title;
for (const line of content.lines) add($("#lines"), "p", line);
for (const [name, value] of Object.entries(content.settings)) {
  add($("dl"), "dt", name);
  add($("dl"), "dd", value);
}
if (content.curve) {
  $("#curve").hidden = false;
  $("#curve img").src = content.curve;
}
columns.forEach((name, column) => {
  add($("thead tr"), "th", name).onclick = () => {
    sorting.descending = sorting.column === column ? !sorting.descending : true;
    sorting.column = column;
    drawTable();
  };
});
drawTable();

Bokeh.embed.embed_item(content.map, "map").then(() => {
  const { x_range: x, y_range: y } = model("map");
  least = (x.end - x.start) / 400;
  for (const range of frame([x.start, y.start, x.end, y.end], 1)) {
    range.setv({ reset_start: range.start, reset_end: range.end });
  }
  const points = model("points");
  points.selected.properties.indices.change.connect(() => {
    const label = Math.max(-1, ...Array.from(points.selected.indices.slice(0, 99), (at) => points.data.label[at]));
    if (label >= 0) choose(label, false);
  });
  $("label").hidden = !content.geographic;
  $("#base").onchange = (event) => (model("tiles").visible = event.target.checked);
  document.body.dataset.ready = "true";
});
