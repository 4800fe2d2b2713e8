// Starts the page, and keeps it in step with its address.
//
// The address's fragment holds the whole view: the search text (`q`), the filters (`op`, `arch`), the
// order (`sort`) and the open object (`object`). A control only changes the address, and the page is
// then rendered from it. So any view can be sent as a link, and the browser's Back button works.

const VIEW_KEYS = ["q", "op", "arch", "sort", "object"];
const FIRST_ROWS = 100;
const MORE_ROWS = 500;

let rowsShown = FIRST_ROWS;
let renderedQuery = null;  // the search, filters and order that the table shows, as JSON
let isTyping = false;  // whether the browser's latest history entry is a search that is being typed
let repeatedAddress = null;  // the current entry's address, if the entry before it has the same
const reportTitle = document.title;

// Returns the view that the address holds. A key that it lacks is an empty string.
function currentView() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(VIEW_KEYS.map((key) => [key, parameters.get(key) ?? ""]));
}

// Returns the fragment of the current view with some keys changed.
function addressWith(changes) {
  const entries = Object.entries({ ...currentView(), ...changes });
  return `#${new URLSearchParams(entries.filter(([, value]) => value))}`;
}

// Changes the view. With `replace`, the browser's history gets no new entry.
function navigate(changes, { replace = false } = {}) {
  isTyping = false;
  const address = addressWith(changes);
  // Each entry records the address before it. A search that is erased again ends up repeating that.
  if (replace || repeatedAddress !== null) {
    history.replaceState(history.state, "", address);
  } else {
    history.pushState({ previous: addressWith({}) }, "", address);
  }
  render();
}

// Updates the table and the dialog to match the address.
function render() {
  repeatedAddress = history.state?.previous === addressWith({}) ? addressWith({}) : null;
  const { object, ...query } = currentView();
  // The rows are kept if only the dialog changes, so that the keyboard's focus can return to them.
  if (JSON.stringify(query) !== renderedQuery) {
    renderedQuery = JSON.stringify(query);
    rowsShown = FIRST_ROWS;
    showObjects();
  }
  showDetails(object);
  const subject = object || [query.q.trim(), query.op, query.arch].filter(Boolean).join(", ");
  document.title = subject ? `${subject} – ${reportTitle}` : reportTitle;
}

// Scrolls to the table of objects, and takes the keyboard's focus there.
function goToObjects() {
  byId("list").querySelector("h2").focus({ preventScroll: true });
  byId("list").scrollIntoView();
}

function showObjects() {
  const view = currentView();
  // Assigning the same text would move the caret while the reader types.
  if (byId("search").value !== view.q) byId("search").value = view.q;
  byId("op").value = view.op;
  byId("arch").value = view.arch;

  const table = byId("objects");
  Object.keys(COLUMNS).forEach((key, index) => {
    let order = "none";
    if (view.sort === key) order = "ascending";
    if (view.sort === `-${key}`) order = "descending";
    table.tHead.rows[0].cells[index].setAttribute("aria-sort", order);
  });

  const matches = findObjects(view);
  const rows = matches
    .slice(0, rowsShown)
    .map((object) => makeObjectRow(object, addressWith({ object: object.file })));
  table.tBodies[0].replaceChildren(...rows);
  const unfiltered = matches.filter((object) => !passesFilters(object, view)).length;
  byId("matches").textContent = `${formatNumber(matches.length)} of ${formatNumber(data.objects.length)} objects`;
  if (unfiltered) byId("matches").append(`, with ${formatNumber(unfiltered)} outside the filters that the search names`);
  byId("more").hidden = matches.length <= rowsShown;
}

// Opens the dialog for the object at the path `file`, or closes it if `file` is empty.
function showDetails(file) {
  const dialog = byId("provenance");
  if (!file) {
    dialog.close();
    return;
  }
  const object = data.objects.find((candidate) => candidate.file === file);
  const details = object ? detailsOf(object) : { Unknown: "This report has no such object" };
  dialog.querySelector("h2").textContent = file;
  fillDescriptionList(dialog.querySelector("dl"), details);
  if (!dialog.open) dialog.showModal();
}

// Fills the table that counts each op's objects for each architecture.
function showCoverage() {
  const opRows = ops.map((op) => makeRow("td", [makeWrappable(op), ...arches.map((arch) => makeCoverageCell(op, arch))]));
  const shardStatuses = arches.map((arch) => makeStatus(data.shard_status[arch]));
  byId("coverage").append(
    make("thead", {}, makeRow("th", ["Op", ...arches])),
    make("tbody", {}, ...opRows),
    make("tfoot", {}, makeRow("td", ["Shard", ...shardStatuses])),
  );
}

// Returns the number of an op's objects in a shard, as a button that lists those objects.
function makeCoverageCell(op, arch) {
  const count = findObjects({ q: "", op, arch, sort: "" }).length;
  if (count === 0) return make("span", { class: "quiet" }, "–");
  const isShardMissing = data.shard_status[arch] === "missing";
  const label = isShardMissing ? `0 of ${formatNumber(count)}` : formatNumber(count);
  return makeButton(label, () => {
    navigate({ q: "", op, arch });
    goToObjects();
  });
}

// Returns a column's heading. A click sorts by that column, and a second click reverses the order.
function makeSortButton(key, label) {
  return makeButton(label, () => navigate({ sort: currentView().sort === key ? `-${key}` : key }));
}

// Gives each search one entry in the browser's history: its first key adds one, and later keys change it.
function setUpSearch() {
  const search = byId("search");
  search.addEventListener("beforeinput", () => {
    const replacesAll = search.value !== "" && search.selectionEnd - search.selectionStart === search.value.length;
    if (replacesAll) isTyping = false;
  });
  search.addEventListener("input", () => {
    navigate({ q: search.value }, { replace: isTyping });
    isTyping = true;
  });
  search.addEventListener("change", () => { isTyping = false; });
  addEventListener("popstate", () => {
    isTyping = false;
    // A page cannot delete an entry, so Back skips the one that would change nothing.
    const isRepeated = repeatedAddress === addressWith({});
    render();
    if (isRepeated) history.back();
  });
}

// Creates the column headings and the filters' options, and connects every control to the address.
function setUpControls() {
  const headings = Object.entries(COLUMNS).map(([key, label]) => makeSortButton(key, label));
  byId("objects").tHead.append(makeRow("th", headings));
  for (const [key, names] of Object.entries({ op: ops, arch: arches })) {
    byId(key).append(...names.map((name) => make("option", { value: name }, name)));
    byId(key).addEventListener("change", () => navigate({ [key]: byId(key).value }));
  }
  setUpSearch();
  byId("skip").addEventListener("click", (event) => {
    event.preventDefault();  // Following the link would replace the view in the address.
    goToObjects();
  });
  byId("more").addEventListener("click", () => {
    const firstNewRow = rowsShown;
    rowsShown += MORE_ROWS;
    showObjects();
    byId("objects").tBodies[0].rows[firstNewRow].querySelector("a").focus();
  });
  byId("provenance").addEventListener("close", () => {
    if (currentView().object && !byId("provenance").open) navigate({ object: "" });
  });
  addEventListener("hashchange", render);
}

function start() {
  byId("title").textContent = `Kernel catalog of ${data.workspace}`;
  showVerdict();
  showFindings();
  showComparison();
  showCoverage();
  showPlots();
  showTrends();
  setUpControls();
  render();

  // A link to a search scrolls straight to its objects, unless the reader must see the verdict first.
  const { q, op, arch } = currentView();
  if ((q || op || arch) && data.verdict.level === "verified") byId("list").scrollIntoView();
}

start();
