"use strict";

// Loads the page's data, and defines the helpers that create elements.
// Data only ever becomes a text node and never markup, since it contains users' text.

const SVG_TAGS = ["svg", "rect", "circle", "line", "path", "text", "title"];
const GOOD_STATUSES = ["verified", "passed", "clean"];
const UNDECIDED_STATUSES = ["not read", "not run", "not checked", "not covered", "no reference", "could not check", "accepted"];
const LONGEST_CELL = 48;  // characters

const byId = (id) => document.getElementById(id);
const formatNumber = (value) => value.toLocaleString("en");
const plural = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

const data = JSON.parse(byId("data").textContent);
// Under a shared key, an object holds only the index of its value in `data.shared`.
for (const object of data.objects) {
  for (const key of data.shared_keys) object[key] = data.shared[object[key]];
}
const ops = [...new Set(data.objects.map((object) => object.op))];
// Shorter names come first, so that gfx942 sorts before gfx1100.
const arches = Object.keys(data.shards).sort((a, b) => a.length - b.length || a.localeCompare(b));

// Returns a new HTML or SVG element. A child may be an element or a string.
function make(tag, attributes, ...children) {
  const namespace = SVG_TAGS.includes(tag) ? "http://www.w3.org/2000/svg" : "http://www.w3.org/1999/xhtml";
  const node = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children) node.append(child);
  return node;
}

function makeButton(label, onClick) {
  const node = make("button", { type: "button" }, label);
  node.addEventListener("click", onClick);
  return node;
}

function makeRow(cellTag, cells) {
  return make("tr", {}, ...cells.map((cell) => make(cellTag, {}, cell)));
}

// Returns the status of an object or a shard, coloured by whether it is good, undecided or bad.
function makeStatus(status) {
  let colourClass = "error";
  if (GOOD_STATUSES.includes(status)) colourClass = "good";
  if (UNDECIDED_STATUSES.includes(status)) colourClass = "quiet";
  return make("span", { class: `status ${colourClass}` }, status);
}

// Returns text in which a long path may wrap after a slash or an underscore.
function makeWrappable(text) {
  const span = make("span", {});
  for (const part of text.split(/(?<=[/_])/)) span.append(part, make("wbr", {}));
  return span;
}

// Returns one of krepro's messages, in which text between backticks is code.
function makeMessage(text) {
  const parts = text.split(/`([^`\n]+)`/);
  return make("span", {}, ...parts.map((part, index) => (index % 2 ? make("code", {}, part) : makeWrappable(part))));
}

// Returns a row in which a long cell, such as a commit's subject, wraps.
function makeWrappingRow(cells) {
  const row = makeRow("td", cells);
  for (const cell of row.cells) cell.classList.toggle("prose", cell.cellIndex > 0 && cell.textContent.length > LONGEST_CELL);
  return row;
}

// Returns a table that scrolls sideways in a narrow window. A cell is an element or a string.
function makeTable(headings, rows) {
  const body = make("tbody", {}, ...rows.map(makeWrappingRow));
  return make("div", { class: "scrolls" }, make("table", {}, make("thead", {}, makeRow("th", headings)), body));
}

// Returns a line of code with a button that copies it.
// A page that is served over plain HTTP may have no clipboard, so the button also selects the text.
function makeCopyable(text) {
  const code = make("code", {}, text);
  const button = makeButton("Copy", async () => {
    getSelection().selectAllChildren(code);
    let isCopied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    if (!isCopied) isCopied = document.execCommand("copy");
    button.textContent = isCopied ? "Copied" : "Selected";
  });
  return make("div", { class: "copyable" }, code, button);
}

// Replaces the content of a <dl> element by the given terms and their values.
function fillDescriptionList(list, valuesByTerm) {
  list.replaceChildren();
  for (const [term, value] of Object.entries(valuesByTerm)) {
    list.append(make("dt", {}, term), make("dd", {}, value));
  }
}
