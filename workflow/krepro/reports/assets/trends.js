// Plots each op's registers, spills and size over the commits that changed it.

// The title of each plot, by the key of its figure.
const TREND_FIGURES = { vgprs: "VGPRs", spills: "Spills", bytes: "Size (bytes)" };
// The edges of the area that holds the lines, in the units of the SVG view box.
const TREND_AREA = { left: 52, right: 396, top: 26, bottom: 76 };

const commitOf = (point) => data.commits[point.commit];
const dateOf = (point) => commitOf(point)?.date.slice(0, 10) ?? "uncommitted";
const meanOf = (point, key) => point.total[key] / Math.max(point.objects, 1);
// A small mean keeps three digits, so that one spill among many objects does not show as 0.
const formatMean = (mean) => formatNumber(mean < 100 ? Number(mean.toPrecision(3)) : Math.round(mean));
const describeFigure = (point, key) => `${formatNumber(point.largest[key])} (mean ${formatMean(meanOf(point, key))})`;

function showTrends() {
  const section = byId("trends");
  const trends = data.trends.filter((trend) => trend.changes);
  if (trends.length === 0) {
    section.append(make("p", { class: "quiet" }, "No object is recorded yet."));
    return;
  }
  const makeLineKey = (name) => makeKey(make("path", { class: name, d: "M-9 0H9" }));
  section.append(
    make("p", { class: "quiet" }, "Each step is a commit that changed the op's records on this branch. A merge is one step."),
    make("p", { class: "legend" }, makeLineKey("largest"), "The highest of any object ", makeLineKey("mean"), "The mean"),
  );
  if (data.is_shallow) {
    const note = "This clone is shallow, so older commits are missing; run `git fetch --unshallow`.";
    section.append(make("p", { class: "warning" }, makeMessage(note)));
  }
  section.append(...trends.map(makeTrend));
}

// Returns one op's plots, with the same numbers in a folded table.
function makeTrend({ op, former_paths: formerPaths, changes, unreadable, points }) {
  const article = make("article", { class: "trend" }, make("h3", {}, makeWrappable(op)));
  if (formerPaths.length) article.append(make("p", { class: "quiet" }, `Formerly ${formerPaths.join(", ")}`));
  if (unreadable) {
    article.append(make("p", { class: "warning" }, `Left out: ${plural(unreadable, "step")} with a lock that this krepro cannot read.`));
  }
  if (points.length === 0) return article;

  const isSampled = points.length + unreadable < changes;
  const count = isSampled ? `${points.length} of ${plural(changes, "step")}, evenly spread` : plural(points.length, "step");
  const details = make("details", {}, make("summary", {}, count));
  details.addEventListener("toggle", () => details.append(makeTrendTable(points)), { once: true });
  const plots = Object.keys(TREND_FIGURES).map((key) => drawTrend(op, points, key));
  article.append(make("div", { class: "plots" }, ...plots), details);
  return article;
}

// Returns a table of an op's points, newest first.
function makeTrendTable(points) {
  const rows = [...points].reverse().map((point) => [
    commitOf(point)?.id.slice(0, 12) ?? "uncommitted",
    commitOf(point) ? dateOf(point) : "",
    formatNumber(point.objects),
    ...Object.keys(TREND_FIGURES).map((key) => describeFigure(point, key)),
    commitOf(point)?.subject ?? "",
  ]);
  return makeTable(["Commit", "Date", "Objects", ...Object.values(TREND_FIGURES), "Subject"], rows);
}

// Returns the plot of one figure, with a step of equal width for each point.
function drawTrend(op, points, key) {
  const { left, right, top, bottom } = TREND_AREA;
  const [first, last] = [points[0], points.at(-1)];
  const peak = Math.max(...points.map((point) => point.largest[key]));
  const stepWidth = (right - left) / points.length;
  const toY = (value) => bottom - (value / Math.max(peak, 1)) * (bottom - top);
  const makeSteps = (name, valueOf) => {
    const steps = points.map((point) => `V${toY(valueOf(point))}h${stepWidth}`);
    return make("path", { class: name, d: `M${left} ${toY(valueOf(first))}${steps.join("")}` });
  };

  const ends = new Set([first, last].map((point) => formatNumber(point.largest[key])));
  const title = `${TREND_FIGURES[key]}: ${[...ends].join(" → ")}`;
  const svg = make("svg", { viewBox: `0 0 ${PLOT_WIDTH} ${bottom + 20}`, role: "img", "aria-label": `${op}, ${title}` });
  svg.append(make("text", { class: "figure", x: left, y: top - 10 }, title));
  for (const value of new Set([0, peak])) {
    svg.append(make("line", { x1: left, x2: right, y1: toY(value), y2: toY(value) }));
    svg.append(make("text", { x: left - 6, y: toY(value) + 4, "text-anchor": "end" }, formatTick(value)));
  }
  svg.append(make("text", { x: left, y: bottom + 15 }, dateOf(first)));
  if (points.length > 1) svg.append(make("text", { x: right, y: bottom + 15, "text-anchor": "end" }, dateOf(last)));
  svg.append(makeSteps("mean", (point) => meanOf(point, key)), makeSteps("largest", (point) => point.largest[key]));
  points.forEach((point, index) => {
    const commit = commitOf(point);
    const when = commit ? `${commit.id.slice(0, 12)} ${dateOf(point)} ${commit.subject}` : "uncommitted";
    const tooltip = make("title", {}, `${describeFigure(point, key)}\n${when}`);
    svg.append(make("rect", { class: "commit", x: left + index * stepWidth, y: top, width: stepWidth, height: bottom - top }, tooltip));
  });
  return svg;
}

// Returns a number that fits beside the axis, such as 268 or 1.2M.
function formatTick(value) {
  return value < 100_000 ? formatNumber(value) : value.toLocaleString("en", { notation: "compact" });
}
