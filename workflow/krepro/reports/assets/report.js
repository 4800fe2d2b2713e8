// The page as a whole. Its address holds all that a reader has chosen, and the page follows that.

const PAGE = 100;
let rowsShown = PAGE;
let listed = null;

function view() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(["q", "op", "arch", "sort", "object"].map((key) => [key, given.get(key) ?? ""]));
}

function addressWith(changes) {
  return `#${new URLSearchParams(Object.entries({ ...view(), ...changes }).filter(([, value]) => value))}`;
}

function go(changes, how = "pushState") {
  history[how](null, "", addressWith(changes));
  follow();
}

function follow() {
  const { object, ...choice } = view();
  // The rows stay while only the details change, so that the keyboard's focus has them to return to.
  if (JSON.stringify(choice) !== listed) {
    listed = JSON.stringify(choice);
    rowsShown = PAGE;
    showObjects();
  }
  showDetails(object);
}

function showObjects() {
  const choice = view();
  if (byId("search").value !== choice.q) byId("search").value = choice.q;
  byId("op").value = choice.op;
  byId("arch").value = choice.arch;
  const found = matching(choice);
  const table = byId("objects");
  Object.keys(COLUMNS).forEach((key, at) => {
    const order = { [key]: "ascending", [`-${key}`]: "descending" }[choice.sort] ?? "none";
    table.tHead.rows[0].cells[at].setAttribute("aria-sort", order);
  });
  table.tBodies[0].replaceChildren(...found.slice(0, rowsShown).map((object) =>
    row("td", cellsOf(object, addressWith({ object: object.file })))));
  byId("matches").textContent = `${number(found.length)} of ${number(data.objects.length)} objects`;
  byId("more").hidden = found.length <= rowsShown;
}

function showDetails(file) {
  const dialog = byId("provenance");
  if (!file) {
    dialog.close();
    return;
  }
  const object = data.objects.find((each) => each.file === file);
  dialog.querySelector("h2").textContent = file;
  fillList(dialog.querySelector("dl"), object ? detailsOf(object) : { Unknown: "This report has no such object" });
  if (!dialog.open) dialog.showModal();
}

function showCoverage() {
  const cell = (op, arch) => {
    const count = matching({ q: "", op, arch, sort: "" }).length;
    if (count === 0) return make("span", { class: "quiet" }, "–");
    const isMissing = data.shard_status[arch] === "missing";
    return button(isMissing ? `0 of ${number(count)}` : number(count), () => {
      go({ q: "", op, arch });
      byId("list").scrollIntoView();
    });
  };
  byId("coverage").append(
    make("thead", {}, row("th", ["Op", ...arches])),
    make("tbody", {}, ...ops.map((op) => row("td", [op, ...arches.map((arch) => cell(op, arch))]))),
    make("tfoot", {}, row("td", ["Shard", ...arches.map((arch) => marked(data.shard_status[arch]))])));
}

function showControls() {
  byId("objects").tHead.append(row("th", Object.entries(COLUMNS).map(([key, label]) =>
    button(label, () => go({ sort: view().sort === key ? `-${key}` : key })))));
  for (const [key, names] of Object.entries({ op: ops, arch: arches })) {
    byId(key).append(...names.map((name) => make("option", { value: name }, name)));
    byId(key).addEventListener("change", () => go({ [key]: byId(key).value }));
  }
  byId("search").addEventListener("input", () => go({ q: byId("search").value }, "replaceState"));
  byId("more").addEventListener("click", () => {
    const firstNew = rowsShown;
    rowsShown += 5 * PAGE;
    showObjects();
    byId("objects").tBodies[0].rows[firstNew].querySelector("a").focus();
  });
  byId("provenance").addEventListener("close", () => {
    if (view().object && !byId("provenance").open) go({ object: "" });
  });
  addEventListener("hashchange", follow);
}

byId("title").textContent = `Kernel catalog of ${data.workspace}`;
showVerdict();
showFindings();
showCoverage();
showPlots();
showControls();
follow();
// A link to a search goes straight to its objects, unless the reader must see the verdict first.
if ((view().q || view().op || view().arch) && data.verdict.level === "verified") byId("list").scrollIntoView();
