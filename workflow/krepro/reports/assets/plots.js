// Draws the three plots: the shards' sizes, and the objects' use of registers and of LDS.

// Lengths are in the units of the SVG view box.
const PLOT_WIDTH = 400;
const PLOT_TOP = 16;
const AXIS_RIGHT = 380;
const CHARACTER_WIDTH = 6.2;
const LONGEST_LABEL = 26;  // characters; a longer label loses its beginning

// Returns the radius of a dot that stands for `count` objects.
const dotRadius = (count) => Math.min(8, 2 + Math.sqrt(count) / 2);

// Returns a power of two that divides an axis into at most four steps.
const tickStepFor = (largest) => 2 ** Math.ceil(Math.log2(Math.max(largest, 4) / 4));

function makeCentredText(x, y, text, attributes = {}) {
  return make("text", { x, y, "text-anchor": "middle", ...attributes }, text);
}

// Appends a plot to the section `id`, with one row for each label and an axis that starts at zero.
// `drawRow(label, toX, y)` returns the marks of one row, where `toX` converts a value to a position.
function drawPlot(id, { labels, largest, step, axisTitle, limits = [] }, drawRow) {
  const axisEnd = Math.ceil(Math.max(largest, 1) / step) * step;
  const labelLength = Math.min(LONGEST_LABEL, Math.max(0, ...labels.map((label) => label.length)));
  const left = 12 + CHARACTER_WIDTH * labelLength;
  const rowHeight = Math.max(18, Math.min(32, 234 / labels.length));
  const bottom = PLOT_TOP + labels.length * rowHeight;
  const toX = (value) => left + (value / axisEnd) * (AXIS_RIGHT - left);
  const svg = make("svg", { viewBox: `0 0 ${PLOT_WIDTH} ${bottom + 36}`, role: "img", "aria-label": axisTitle });

  for (let tick = 0; tick <= axisEnd; tick += step) {
    const x = toX(tick);
    svg.append(make("line", { x1: x, x2: x, y1: PLOT_TOP, y2: bottom }));
    svg.append(makeCentredText(x, bottom + 15, formatNumber(tick)));
  }
  svg.append(makeCentredText(toX(axisEnd / 2), bottom + 31, axisTitle, { class: "axis" }));
  for (const limit of limits) {
    const x = toX(limit);
    svg.append(make("line", { class: "limit", x1: x, x2: x, y1: PLOT_TOP - 2, y2: bottom }));
    svg.append(makeCentredText(x, PLOT_TOP - 6, "limit", { class: "limit" }));
  }
  labels.forEach((label, index) => {
    const y = PLOT_TOP + (index + 0.5) * rowHeight;
    svg.append(make("text", { x: left - 10, y: y + 4, "text-anchor": "end" }, label.slice(-LONGEST_LABEL)));
    svg.append(...drawRow(label, toX, y));
  });
  byId(id).append(svg);
}

// Draws a bar for the size of each shard.
function showShardSizes() {
  const kibOf = (arch) => data.shards[arch] / 1024;
  if (!arches.some(kibOf)) {
    byId("shards").append(make("p", { class: "quiet" }, "No shard is packed."));
    return;
  }
  const drawBar = (arch, toX, y) => {
    const tooltip = make("title", {}, `${arch}: ${formatNumber(data.shards[arch])} bytes`);
    return [make("rect", { x: toX(0), y: y - 6, width: toX(kibOf(arch)) - toX(0), height: 12 }, tooltip)];
  };
  const largest = Math.max(...arches.map(kibOf));
  drawPlot("shards", { labels: arches, largest, step: tickStepFor(largest), axisTitle: "KiB on disk" }, drawBar);
}

// Returns the targets grouped by a limit, such as "512 on gfx942, gfx950; 256 on gfx11-generic".
// `formatLimit` picks that limit from a target's limits.
function describeLimits(formatLimit) {
  const targetsByLimit = new Map();
  for (const [target, limits] of Object.entries(data.limits)) {
    const limit = formatLimit(limits);
    if (!targetsByLimit.has(limit)) targetsByLimit.set(limit, []);
    targetsByLimit.get(limit).push(target);
  }
  return [...targetsByLimit].map(([limit, targets]) => `${limit} on ${targets.join(", ")}`).join("; ");
}

// Draws how a measure is distributed over each op's objects. A dot grows with its number of objects.
function showDistribution(id, { measure, unit, axisTitle, limits, step, limitsText }) {
  const drawDots = (op, toX, y) => {
    const counts = new Map();
    for (const object of data.objects) {
      if (object.op !== op) continue;
      const value = measure(object);
      counts.set(value, (counts.get(value) ?? 0) + 1);
    }
    return [...counts].map(([value, count]) => {
      const tooltip = make("title", {}, `${count} ${count === 1 ? "object" : "objects"} at ${value}${unit}`);
      return make("circle", { cx: toX(value), cy: y, r: dotRadius(count) }, tooltip);
    });
  };
  let largest = Math.max(0, ...limits);
  for (const object of data.objects) largest = Math.max(largest, measure(object));
  drawPlot(id, { labels: ops, largest, step: step ?? tickStepFor(largest), axisTitle, limits }, drawDots);

  const makeKey = (mark) => make("svg", { class: "key", viewBox: "-9 -9 18 18", "aria-hidden": "true" }, mark);
  const makeDot = (count) => makeKey(make("circle", { r: dotRadius(count) }));
  const limitLine = makeKey(make("line", { class: "limit", y1: -9, y2: 9 }));
  byId(id).append(
    make("p", { class: "legend" }, makeDot(1), "1 object", makeDot(25), "25", makeDot(144), "144 or more"),
    make("p", { class: "legend" }, limitLine, `The limit: ${limitsText}`),
  );
}

function showPlots() {
  showShardSizes();
  showDistribution("vgprs", {
    measure: (object) => object.vgprs,
    unit: " VGPRs",
    axisTitle: "VGPRs per thread",
    limits: [...new Set(Object.values(data.limits).map((limits) => limits.vgprs))],
    limitsText: describeLimits((limits) => limits.vgprs),
  });
  showDistribution("lds", {
    measure: (object) => Math.round(100 * object.lds_bytes / data.limits[object.target].lds_bytes),
    unit: "% of the limit",
    axisTitle: "% of the target's limit",
    limits: [100],
    step: 25,
    limitsText: describeLimits((limits) => `${limits.lds_bytes / 1024} KiB`),
  });
}
