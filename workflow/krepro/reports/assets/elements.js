"use strict";

// The page's data, and how it becomes elements: always as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");

const data = JSON.parse(byId("data").textContent);
for (const object of data.objects) {
  for (const key of data.shared_keys) object[key] = data.shared[object[key]];
}
const ops = [...new Set(data.objects.map((object) => object.op))];
const arches = Object.keys(data.shards).sort((a, b) => a.length - b.length || a.localeCompare(b));

function make(tag, attributes, ...children) {
  const isDrawn = ["svg", "rect", "circle", "line", "text", "title"].includes(tag);
  const node = document.createElementNS(
    isDrawn ? "http://www.w3.org/2000/svg" : "http://www.w3.org/1999/xhtml", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children) node.append(child);
  return node;
}

function button(label, action) {
  const node = make("button", { type: "button" }, label);
  node.addEventListener("click", action);
  return node;
}

const row = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));

// A status of an object or a shard, in the colour of what it means.
function marked(status) {
  const isOpen = ["not read", "not run", "not checked", "no reference", "could not check"].includes(status);
  const kind = ["verified", "passed"].includes(status) ? "good" : isOpen ? "quiet" : "error";
  return make("span", { class: `status ${kind}` }, status);
}

// Text in which a long path may wrap after a slash or an underscore.
function wrapping(text) {
  return make("span", {}, ...text.split(/(?<=[/_])/).flatMap((part) => [part, make("wbr", {})]));
}

function fillList(list, facts) {
  list.replaceChildren(...Object.entries(facts).flatMap(([term, value]) =>
    [make("dt", {}, term), make("dd", {}, value)]));
}

// A page on plain HTTP has no clipboard, and then the selection has to do.
function copyable(text) {
  const code = make("code", {}, text);
  const copy = button("Copy", async () => {
    getSelection().selectAllChildren(code);
    const isCopied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    copy.textContent = isCopied || document.execCommand("copy") ? "Copied" : "Selected";
  });
  return make("div", { class: "copyable" }, code, copy);
}
