// The page's two controls. explorer.py describes their data. A user's words are only ever set as text.
"use strict";

const SVG = "http://www.w3.org/2000/svg";
const GRATICULE_STEPS = [2, 5, 10, 20, 30, 60];
const MAX_MERIDIANS = 9;
// How many values a paired test has: the difference, its interval's ends, the samples, the storms and p.
const TEST_LENGTH = 6;

function addCell(row, text, className = "") {
  return Object.assign(row.insertCell(), { textContent: text, className });
}

function addShape(parent, tag, attributes) {
  const shape = parent.appendChild(document.createElementNS(SVG, tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  return shape;
}

// The cells of one paired test. `sign` is -1 if the test is of the two models in the other order.
function testCells([difference, low, high, samples, storms, p], sign) {
  if (!samples) return ["", "0", "", ""];
  let text = (sign * difference).toFixed(1);
  if (low !== null) {
    const ends = sign > 0 ? [low, high] : [-high, -low];
    text += ` [${ends.map((end) => end.toFixed(1)).join(", ")}]`;
  }
  const pText = p === null ? "" : p < 0.001 ? "< 0.001" : p.toFixed(3);
  return [text, samples, storms, pText];
}

function setUpPair(section, data) {
  const selects = section.querySelectorAll("select");
  const defaults = [...new Set([...data.leading, ...data.models.map((model) => model.id)])];
  selects.forEach((select, position) => {
    select.append(...data.models.map((model) => new Option(model.label, model.id)));
    select.value = defaults[position];
    select.addEventListener("change", show);
  });

  function show() {
    const [first, second] = [...selects].map((select) => data.models[select.selectedIndex]);
    const body = section.querySelector("tbody");
    body.replaceChildren();
    for (const [model, rival, lead, ...tests] of data.pairs) {
      const inOrder = model === first.id && rival === second.id;
      const reversed = model === second.id && rival === first.id;
      if (!inOrder && !reversed) continue;
      const row = body.insertRow();
      addCell(row, `${lead} h`);
      for (const test of [tests.slice(0, TEST_LENGTH), tests.slice(TEST_LENGTH)]) {
        for (const text of testCells(test, inOrder ? 1 : -1)) addCell(row, text, "number");
      }
    }
    section.querySelector(".unfair").hidden = first.basis === second.basis;
    section.querySelector(".none").hidden = body.rows.length > 0;
  }
  show();
}

function formatDegrees(value, [positive, negative]) {
  const angle = ((value + 540) % 360) - 180;
  const hemisphere = angle % 180 === 0 ? "" : angle > 0 ? positive : negative;
  return `${Math.abs(angle)}°${hemisphere}`;
}

function drawMap(svg, storm, models) {
  const { width, height } = svg.viewBox.baseVal;
  const [west, east, south, north] = storm.frame;
  const xScale = width / (east - west);
  const yScale = height / (north - south);
  const transform = `scale(${xScale} ${-yScale}) translate(${-west} ${-north})`;
  svg.querySelector(".degrees").setAttribute("transform", transform);

  const lines = svg.querySelector(".lines");
  lines.replaceChildren();
  for (const model of models) {
    for (const points of storm.forecasts[model.id] ?? []) addShape(lines, "polyline", { points, stroke: model.colour });
  }
  const track = addShape(lines, "polyline", { points: storm.track, class: "observed" });
  const firstFix = track.points[0];
  addShape(lines, "path", { d: `M${firstFix.x},${firstFix.y}h0`, class: "first-fix" });

  const graticule = svg.querySelector(".graticule");
  graticule.replaceChildren();
  const step = GRATICULE_STEPS.find((degrees) => (east - west) / degrees <= MAX_MERIDIANS) ?? 90;
  for (let lon = Math.ceil(west / step) * step; lon < east; lon += step) {
    const x = (lon - west) * xScale;
    addShape(graticule, "path", { d: `M${x},0V${height}` });
    addShape(graticule, "text", { x: x + 3, y: height - 5 }).textContent = formatDegrees(lon, "EW");
  }
  for (let lat = Math.ceil(south / step) * step; lat < north; lat += step) {
    const y = (north - lat) * yScale;
    addShape(graticule, "path", { d: `M0,${y}H${width}` });
    addShape(graticule, "text", { x: 3, y: y - 4 }).textContent = formatDegrees(lat, "NS");
  }
}

function setUpStorms(section, data) {
  const search = section.querySelector("input[type=search]");
  const select = section.querySelector("select");
  const svg = section.querySelector("svg");
  const drawn = new Set(data.leading.length ? data.leading : [data.models[0].id]);
  svg.querySelector(".land").setAttribute("d", data.land);

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/);
    select.replaceChildren();
    data.storms.forEach((storm, position) => {
      if (words.every((word) => storm.title.toLowerCase().includes(word))) select.add(new Option(storm.title, position));
    });
    section.querySelector("output").textContent = `${select.length} of ${data.storms.length} storms`;
    section.querySelector(".storm").hidden = select.length === 0;
    if (select.length) show();
  }

  function show() {
    const storm = data.storms[select.value];
    const models = data.models.filter((model) => Object.hasOwn(storm.errors, model.id));
    const draw = () => drawMap(svg, storm, models.filter((model) => drawn.has(model.id)));
    section.querySelector("h3").textContent = storm.title;
    const body = section.querySelector("tbody");
    body.replaceChildren();
    for (const model of models) {
      const box = Object.assign(document.createElement("input"), { type: "checkbox", checked: drawn.has(model.id) });
      box.style.accentColor = model.colour;
      box.addEventListener("change", () => {
        if (box.checked) drawn.add(model.id);
        else drawn.delete(model.id);
        draw();
      });
      const row = body.insertRow();
      addCell(row, "").appendChild(document.createElement("label")).append(box, ` ${model.label}`);
      for (const text of storm.errors[model.id]) addCell(row, text, "number");
    }
    draw();
  }

  search.addEventListener("input", filter);
  select.addEventListener("change", show);
  filter();
}

for (const part of document.querySelectorAll("article")) {
  const data = JSON.parse(part.querySelector("script").textContent);
  for (const section of part.querySelectorAll(".pair")) setUpPair(section, data);
  for (const section of part.querySelectorAll(".storms")) setUpStorms(section, data);
}
