// The three plots.

const TOP = 16;
const radius = (count) => Math.min(8, 2 + Math.sqrt(count) / 2);

// One labelled row for each item, on an axis from zero. `draw` gives a row's marks.
function plot(id, { labels, largest, step, axis, limits = [] }, draw) {
  const end = Math.ceil(Math.max(largest, 1) / step) * step;
  const left = 12 + 6.2 * Math.min(26, Math.max(0, ...labels.map((label) => label.length)));
  const pitch = Math.max(18, Math.min(32, 234 / labels.length));
  const bottom = TOP + labels.length * pitch;
  const x = (value) => left + (value / end) * (380 - left);
  const centred = (at, y, text, more = {}) => make("text", { x: at, y, "text-anchor": "middle", ...more }, text);
  const svg = make("svg", { viewBox: `0 0 400 ${bottom + 36}`, role: "img", "aria-label": axis });
  for (let tick = 0; tick <= end; tick += step) {
    svg.append(make("line", { x1: x(tick), x2: x(tick), y1: TOP, y2: bottom }),
      centred(x(tick), bottom + 15, number(tick)));
  }
  svg.append(centred(x(end / 2), bottom + 31, axis, { class: "axis" }));
  for (const limit of limits) {
    svg.append(make("line", { class: "limit", x1: x(limit), x2: x(limit), y1: TOP - 2, y2: bottom }),
      centred(x(limit), TOP - 6, "limit", { class: "limit" }));
  }
  labels.forEach((label, at) => {
    const y = TOP + (at + 0.5) * pitch;
    svg.append(make("text", { x: left - 10, y: y + 4, "text-anchor": "end" }, label.slice(-26)),
      ...draw(label, x, y));
  });
  byId(id).append(svg);
}

const stepFor = (largest) => 2 ** Math.ceil(Math.log2(Math.max(largest, 4) / 4));

function showShards() {
  const kib = (arch) => data.shards[arch] / 1024;
  if (!arches.some(kib)) {
    byId("shards").append(make("p", { class: "quiet" }, "No shard is packed."));
    return;
  }
  const largest = Math.max(...arches.map(kib));
  plot("shards", { labels: arches, largest, step: stepFor(largest), axis: "KiB on disk" }, (arch, x, y) => [
    make("rect", { x: x(0), y: y - 6, width: x(kib(arch)) - x(0), height: 12 },
      make("title", {}, `${arch}: ${number(data.shards[arch])} bytes`))]);
}

// Such as "512 on gfx942, gfx950; 256 on gfx11-generic".
function limitsInWords(spell) {
  const targets = new Map();
  for (const [target, limits] of Object.entries(data.limits)) {
    targets.set(spell(limits), [...targets.get(spell(limits)) ?? [], target]);
  }
  return [...targets].map(([limit, names]) => `${limit} on ${names.join(", ")}`).join("; ");
}

function showSpread(id, { measure, unit, axis, limits, step, limitWords }) {
  const largest = data.objects.reduce((most, object) => Math.max(most, measure(object)), Math.max(0, ...limits));
  plot(id, { labels: ops, largest, step: step ?? stepFor(largest), axis, limits }, (op, x, y) => {
    const counts = new Map();
    for (const value of data.objects.filter((object) => object.op === op).map(measure)) {
      counts.set(value, (counts.get(value) ?? 0) + 1);
    }
    return [...counts].map(([value, count]) =>
      make("circle", { cx: x(value), cy: y, r: radius(count) },
        make("title", {}, `${count} ${count === 1 ? "object" : "objects"} at ${value}${unit}`)));
  });
  const key = (mark) => make("svg", { class: "key", viewBox: "-9 -9 18 18", "aria-hidden": "true" }, mark);
  const dot = (count) => key(make("circle", { r: radius(count) }));
  byId(id).append(
    make("p", { class: "legend" }, dot(1), "1 object", dot(25), "25", dot(144), "144 or more"),
    make("p", { class: "legend" }, key(make("line", { class: "limit", y1: -9, y2: 9 })), `The limit: ${limitWords}`));
}

function showPlots() {
  showShards();
  showSpread("vgprs", {
    measure: (object) => object.vgprs,
    unit: " VGPRs",
    axis: "VGPRs for each thread",
    limits: [...new Set(Object.values(data.limits).map((limits) => limits.vgprs))],
    limitWords: limitsInWords((limits) => limits.vgprs),
  });
  showSpread("lds", {
    measure: (object) => Math.round(100 * object.lds_bytes / data.limits[object.target].lds_bytes),
    unit: "% of the limit",
    axis: "% of the target's limit",
    limits: [100],
    step: 25,
    limitWords: limitsInWords((limits) => `${limits.lds_bytes / 1024} KiB`),
  });
}
