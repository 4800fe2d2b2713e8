// Draws the three plots: the shards' sizes, and the objects' use of registers and of LDS.

// Lengths are in the units of the SVG view box.
const PLOT_WIDTH = 400;
const CAPTION_HEIGHT = 22;
const AXIS_RIGHT = 380;
const CHARACTER_WIDTH = 6.2;
const LONGEST_LABEL = 26;  // characters; a longer label loses its beginning
const TARGETS_IN_A_CAPTION = 3;

// Returns the radius of a dot that stands for `count` objects.
const dotRadius = (count) => Math.min(8, 2 + Math.sqrt(count) / 2);

// Returns a power of two that divides an axis into at most four steps.
const tickStepFor = (largest) => 2 ** Math.ceil(Math.log2(Math.max(largest, 4) / 4));

function makeCentredText(x, y, text, attributes = {}) {
  return make("text", { x, y, "text-anchor": "middle", ...attributes }, text);
}

// Appends a plot with an axis that starts at zero to the section `id`.
// Each group has a row for each of its `labels`, and may have a `limit` with a `caption` above them.
// `drawRow(label, group, toX, y)` returns the marks of one row, where `toX` converts a value to a position.
function drawPlot(id, { groups, largest, step, axisTitle }, drawRow) {
  const labels = groups.flatMap((group) => group.labels);
  const axisEnd = Math.ceil(Math.max(largest, 1) / step) * step;
  const labelLength = Math.min(LONGEST_LABEL, Math.max(0, ...labels.map((label) => label.length)));
  const left = 12 + CHARACTER_WIDTH * labelLength;
  const rowHeight = Math.max(18, Math.min(32, 234 / (labels.length + groups.length - 1)));
  const toX = (value) => left + (value / axisEnd) * (AXIS_RIGHT - left);
  const ticks = Array.from({ length: axisEnd / step + 1 }, (_, index) => index * step);
  const svg = make("svg", { role: "img", "aria-label": axisTitle });

  let bottom = 0;
  for (const group of groups) {
    const top = bottom + CAPTION_HEIGHT;
    bottom = top + group.labels.length * rowHeight;
    const makeLine = (value, attributes) => make("line", { x1: toX(value), x2: toX(value), y1: top, y2: bottom, ...attributes });
    svg.append(...ticks.map((tick) => makeLine(tick, {})));
    if (group.limit) {
      svg.append(makeLine(group.limit, { class: "limit" }), makeCaption(group.caption, toX(group.limit), top - 5));
    }
    group.labels.forEach((label, index) => {
      const y = top + (index + 0.5) * rowHeight;
      svg.append(make("text", { x: left - 10, y: y + 4, "text-anchor": "end" }, label.slice(-LONGEST_LABEL)));
      svg.append(...drawRow(label, group, toX, y));
    });
  }
  svg.append(...ticks.map((tick) => makeCentredText(toX(tick), bottom + 15, formatNumber(tick))));
  svg.append(makeCentredText(toX(axisEnd / 2), bottom + 31, axisTitle, { class: "axis" }));
  svg.setAttribute("viewBox", `0 0 ${PLOT_WIDTH} ${bottom + 36}`);
  byId(id).append(svg);
}

// Returns a limit's caption, centred above its line as far as the plot's edges allow.
function makeCaption(text, x, y) {
  const halfWidth = CHARACTER_WIDTH * text.length / 2;
  return makeCentredText(Math.max(halfWidth, Math.min(x, PLOT_WIDTH - halfWidth)), y, text, { class: "limit" });
}

// Draws a bar for the size of each shard.
function showShardSizes() {
  const kibOf = (arch) => data.shards[arch] / 1024;
  if (!arches.some(kibOf)) {
    byId("shards").append(make("p", { class: "quiet" }, "No shard is packed."));
    return;
  }
  const drawBar = (arch, group, toX, y) => {
    const tooltip = make("title", {}, `${arch}: ${formatNumber(data.shards[arch])} bytes`);
    return [make("rect", { x: toX(0), y: y - 6, width: toX(kibOf(arch)) - toX(0), height: 12 }, tooltip)];
  };
  const largest = Math.max(...arches.map(kibOf));
  const groups = [{ labels: arches }];
  drawPlot("shards", { groups, largest, step: tickStepFor(largest), axisTitle: "KiB on disk" }, drawBar);
}

// Returns the targets by the value of one of their limits, the lowest value first.
function targetsByLimit(key) {
  const targets = new Map();
  for (const [target, limits] of Object.entries(data.limits)) {
    targets.set(limits[key], [...(targets.get(limits[key]) ?? []), target]);
  }
  return [...targets].sort(([a], [b]) => a - b);
}

// Returns a group of a distribution's plot: the objects of some targets, in a row for each op.
function groupOf(targets, limit, caption) {
  const objects = data.objects.filter((object) => targets.includes(object.target));
  return { objects, labels: [...new Set(objects.map((object) => object.op))], limit, caption };
}

// Draws how a measure is distributed over each op's objects. A dot grows with its number of objects.
function showDistribution(id, { measure, unit, axisTitle, groups, step, limitsText }) {
  const drawDots = (op, group, toX, y) => {
    const counts = new Map();
    for (const object of group.objects) {
      if (object.op !== op) continue;
      const value = measure(object);
      counts.set(value, (counts.get(value) ?? 0) + 1);
    }
    return [...counts].map(([value, count]) => {
      const tooltip = make("title", {}, `${plural(count, "object")} at ${value}${unit}`);
      return make("circle", { cx: toX(value), cy: y, r: dotRadius(count) }, tooltip);
    });
  };
  let largest = Math.max(0, ...groups.map((group) => group.limit));
  for (const object of data.objects) largest = Math.max(largest, measure(object));
  drawPlot(id, { groups, largest, step: step ?? tickStepFor(largest), axisTitle }, drawDots);

  const makeDot = (count) => makeKey(make("circle", { r: dotRadius(count) }));
  const limitLine = makeKey(make("line", { class: "limit", y1: -9, y2: 9 }));
  byId(id).append(
    make("p", { class: "legend" }, makeDot(1), "1 object", makeDot(25), "25", makeDot(144), "144 or more"),
    make("p", { class: "legend" }, limitLine, `The limit: ${limitsText}`),
  );
}

// Returns a mark as a small picture for a legend.
function makeKey(mark) {
  return make("svg", { class: "key", viewBox: "-9 -9 18 18", "aria-hidden": "true" }, mark);
}

// Returns text such as "256 on gfx11-generic; 512 on gfx942, gfx950".
function describeLimits(key, formatLimit) {
  return targetsByLimit(key).map(([limit, targets]) => `${formatLimit(limit)} on ${targets.join(", ")}`).join("; ");
}

function showPlots() {
  showShardSizes();
  showDistribution("vgprs", {
    measure: (object) => object.vgprs,
    unit: " VGPRs",
    axisTitle: "VGPRs per thread",
    groups: targetsByLimit("vgprs").map(([limit, targets]) => {
      const more = targets.length > TARGETS_IN_A_CAPTION ? ` and ${targets.length - TARGETS_IN_A_CAPTION} more` : "";
      return groupOf(targets, limit, `limit of ${targets.slice(0, TARGETS_IN_A_CAPTION).join(", ")}${more}`);
    }),
    limitsText: describeLimits("vgprs", formatNumber),
  });
  showDistribution("lds", {
    measure: (object) => Math.round(100 * object.lds_bytes / data.limits[object.target].lds_bytes),
    unit: "% of the limit",
    axisTitle: "% of the target's limit",
    groups: [groupOf(Object.keys(data.limits), 100, "limit")],
    step: 25,
    limitsText: describeLimits("lds_bytes", (bytes) => `${bytes / 1024} KiB`),
  });
}
