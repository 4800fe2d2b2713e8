"use strict";

// Everything from the workspace enters the page as a text node, never as markup.
const data = JSON.parse(document.getElementById("data").textContent);
for (const object of data.objects) {
  for (const key of data.shared_keys) object[key] = data.shared[object[key]];
  object.words = [object.file, object.sha256, object.descriptor_id].join(" ").toLowerCase();
}
const ops = [...new Set(data.objects.map((object) => object.op))];
const arches = Object.keys(data.shards).sort((a, b) => a.length - b.length || a.localeCompare(b));
const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");

function make(tag, attributes, ...children) {
  const isDrawn = ["svg", "rect", "circle", "line", "text", "title"].includes(tag);
  const node = document.createElementNS(
    isDrawn ? "http://www.w3.org/2000/svg" : "http://www.w3.org/1999/xhtml", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function button(label, action) {
  const node = make("button", {}, label);
  node.addEventListener("click", action);
  return node;
}

function fillTable(table, headings, rows) {
  const row = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  table.replaceChildren(
    make("thead", {}, row("th", headings)),
    make("tbody", {}, ...rows.map((cells) => row("td", cells))));
  return table;
}

function showHeader() {
  byId("title").textContent = `Kernel catalog of ${data.workspace}`;
  const commit = data.commit ? ` · ${data.commit.id.slice(0, 12)} ${data.commit.subject}` : "";
  byId("summary").textContent =
    `${number(data.objects.length)} objects · ${ops.length} ops · ${arches.length} architectures${commit}`;
}

function showFindings() {
  const scope = data.with_data ? "The audit" : "The audit of git alone";
  byId("findings").append(data.findings.length === 0
    ? make("p", { class: "good" }, `${scope} found nothing wrong.`)
    : fillTable(make("table", {}), ["Code", "Path", "Finding", "Repair"], data.findings.map((each) => [
      make("span", { class: each.severity }, each.code), each.path, each.message,
      make("code", {}, each.repair)])));
}

function showCoverage() {
  fillTable(byId("coverage"), ["Op", ...arches], ops.map((op) => [op, ...arches.map((arch) => {
    const carried = data.objects.filter((object) => object.op === op && object.shards.includes(arch));
    if (carried.length === 0) return make("span", { class: "quiet" }, "–");
    return button(number(carried.length), () => {
      byId("search").value = `${op}/${carried[0].target}/`;
      showObjects(PAGE);
      byId("search").scrollIntoView();
    });
  })]));
}

// One labelled row for each item, on an axis from zero. `draw` gives a row's marks.
function plot(id, labels, largest, unit, draw) {
  const step = 2 ** Math.ceil(Math.log2(Math.max(largest, 4) / 4));
  const limit = unit === "%" ? 100 : Math.ceil(Math.max(largest, 1) / step) * step;
  const left = 12 + 6.2 * Math.min(26, Math.max(0, ...labels.map((label) => label.length)));
  const pitch = Math.max(18, Math.min(32, 234 / labels.length));
  const height = labels.length * pitch;
  const x = (value) => left + (value / limit) * (372 - left);
  const svg = make("svg", { viewBox: `0 0 400 ${height + 22}`, role: "img", "aria-label": id });
  for (let tick = 0; tick <= limit; tick += unit === "%" ? 25 : step) {
    svg.append(make("line", { x1: x(tick), x2: x(tick), y2: height }),
      make("text", { x: x(tick), y: height + 15, "text-anchor": "middle" }, `${tick}${unit}`));
  }
  labels.forEach((label, row) => {
    const y = (row + 0.5) * pitch;
    svg.append(make("text", { x: left - 10, y: y + 4, "text-anchor": "end" }, label.slice(-26)),
      ...draw(label, x, y));
  });
  byId(id).append(svg);
}

function showShards() {
  const kib = (arch) => data.shards[arch] / 1024;
  if (!arches.some(kib)) {
    byId("shards").append(make("p", { class: "quiet" }, "No shard is packed; run krepro pack."));
    return;
  }
  plot("shards", arches, Math.max(...arches.map(kib)), " KiB", (arch, x, y) => [
    make("rect", { x: x(0), y: y - 6, width: x(kib(arch)) - x(0), height: 12 },
      make("title", {}, `${arch}: ${number(data.shards[arch])} bytes`))]);
}

function showSpread(id, unit, measure) {
  const largest = data.objects.reduce((most, object) => Math.max(most, measure(object)), 0);
  plot(id, ops, largest, unit, (op, x, y) => {
    const counts = new Map();
    for (const value of data.objects.filter((object) => object.op === op).map(measure)) {
      counts.set(value, (counts.get(value) ?? 0) + 1);
    }
    return [...counts].map(([value, count]) =>
      make("circle", { cx: x(value), cy: y, r: Math.min(8, 2 + Math.sqrt(count) / 2) },
        make("title", {}, `${count} objects at ${value}${unit}`)));
  });
}

function showProvenance(object) {
  const lines = (mapping) => Object.entries(mapping).map(([key, value]) =>
    `${key}: ${typeof value === "string" ? value : JSON.stringify(value)}`).join("\n");
  const { commit, pointer, settings } = object;
  const facts = {
    "SHA-256": object.sha256,
    Spec: JSON.stringify(object.spec, null, 1).replace(/\s+/g, " "),
    Sources: settings.origin ? `None: imported prebuilt from ${settings.origin}, under ${settings.license}`
      : Object.entries(object.sources).map(([path, digest]) => `${digest}  ${path}`).join("\n"),
    Toolchain: lines(object.toolchain) || "Unknown",
    Introduced: commit ? `${commit.id}\n${commit.date} ${commit.author}: ${commit.subject}` : "Not committed yet",
    Pointer: `${pointer.path} (${pointer.md5})`,
    Shards: `${object.shards.join(", ")}\nas ${object.toc_key}`,
    Descriptor: object.descriptor_id,
  };
  const dialog = byId("provenance");
  dialog.querySelector("h2").textContent = object.file;
  dialog.querySelector("dl").replaceChildren(...Object.entries(facts).flatMap(([term, text]) =>
    [make("dt", {}, term), make("dd", {}, text)]));
  dialog.showModal();
}

const PAGE = 100;
const COLUMNS = {
  name: "Name", op: "Op", target: "Target", vgprs: "VGPRs", sgprs: "SGPRs", lds_bytes: "LDS",
  spills: "Spills", bytes: "Bytes",
};
let shown = PAGE;
let order = { key: "op", sign: 1 };

function showObjects(count) {
  shown = count;
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const { key: sorted, sign } = order;
  const found = data.objects.filter((object) => words.every((word) => object.words.includes(word)))
    .sort((a, b) => sign * ((a[sorted] > b[sorted]) - (a[sorted] < b[sorted])));
  const headings = Object.entries(COLUMNS).map(([key, label]) =>
    button(label + (key === sorted ? (sign > 0 ? " ↑" : " ↓") : ""), () => {
      order = { key, sign: key === sorted ? -sign : 1 };
      showObjects(PAGE);
    }));
  fillTable(byId("objects"), headings, found.slice(0, shown).map((object) => [
    button(object.name, () => showProvenance(object)),
    ...Object.keys(COLUMNS).slice(1).map((key) => number(object[key]))]));
  byId("matches").textContent = `${number(found.length)} of ${number(data.objects.length)} objects`;
  byId("more").hidden = found.length <= shown;
}

showHeader();
showFindings();
showCoverage();
showShards();
showSpread("vgprs", "", (object) => object.vgprs);
showSpread("lds", "%", (object) => Math.round(100 * object.lds_bytes / object.lds_limit));
showObjects(PAGE);
byId("search").addEventListener("input", () => showObjects(PAGE));
byId("more").addEventListener("click", () => showObjects(shown + 5 * PAGE));
