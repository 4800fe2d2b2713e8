// Searches the objects, and builds their rows in the table and their details in the dialog.

// The heading of each column, by the object's key that the column shows.
const COLUMNS = {
  name: "Name",
  op: "Op",
  target: "Target",
  sha256: "SHA-256",
  integrity: "Status",
  lint: "Lint",
  numerics: "Numerics",
  vgprs: "VGPRs",
  sgprs: "SGPRs",
  lds_bytes: "LDS (bytes)",
  spills: "Spills",
  bytes: "Size (bytes)",
};
// A shorter word, such as d64 or 16384, would match digests by chance.
const SHORTEST_DIGEST_PREFIX = 6;
// With a letter before it, each of these is another type: bf16, uint8 or mxfp4.
const NUMBER_TYPE = /^(f|fp|float|i|int)\d/;

// Returns whether a name contains a word that follows no letter.
function startsPart(name, word) {
  for (let at = name.indexOf(word); at >= 0; at = name.indexOf(word, at + 1)) {
    if (!/[a-z]/.test(name.charAt(at - 1))) return true;
  }
  return false;
}

// Returns a test of whether a lower-case search word matches an object's path or shards.
// A word such as k128 must start a part of the name, unless no object has such a part.
function makeNameMatcher(word) {
  const matcher = (test) => (object) => [object.file, ...object.shards].some((name) => test(name.toLowerCase()));
  const strict = matcher((name) => startsPart(name, word));
  const isStrict = NUMBER_TYPE.test(word) || (/^[a-z]+\d/.test(word) && data.objects.some(strict));
  return isStrict ? strict : matcher((name) => name.includes(word));
}

// Returns whether a lower-case search word is an object's archive key, or starts its digest or id.
function matchesId(object, word) {
  if (word === object.toc_key.toLowerCase()) return true;
  if (word.length < SHORTEST_DIGEST_PREFIX) return false;
  return [object.sha256, object.descriptor_id ?? ""].some((id) => id.toLowerCase().startsWith(word));
}

function passesFilters(object, { op, arch }) {
  return (!op || object.op === op) && (!arch || object.shards.includes(arch));
}

// Returns the objects that match the search text `q` and the two filters, in sorted order.
// No filter hides an object that the search names by its digest, id or key.
// `sort` is a column's key, with a leading minus for descending order. Any of the four may be empty.
function findObjects({ q, op, arch, sort }) {
  const words = q.toLowerCase().replaceAll("sha256:", "").split(/\s+/);
  const nameMatchers = words.map(makeNameMatcher);
  const key = sort.replace("-", "");
  const direction = sort.startsWith("-") ? -1 : 1;
  const compare = (a, b) => {
    if (a[key] > b[key]) return direction;
    return a[key] < b[key] ? -direction : 0;
  };
  return data.objects
    .filter((object) => passesFilters(object, { op, arch }) || words.some((word) => matchesId(object, word)))
    .filter((object) => words.every((word, index) => nameMatchers[index](object) || matchesId(object, word)))
    .sort(compare);
}

// Returns an object's row in the table. Its name links to `detailsAddress`.
function makeObjectRow(object, detailsAddress) {
  const values = {
    ...object,
    name: make("a", { href: detailsAddress }, makeWrappable(object.name)),
    sha256: object.sha256.slice(0, 12),
    integrity: makeStatus(object.integrity),
    lint: makeStatus(object.lint),
    numerics: makeStatus(object.numerics),
  };
  const cells = Object.keys(COLUMNS).map((key) => values[key]);
  return makeRow("td", cells.map((cell) => (typeof cell === "number" ? formatNumber(cell) : cell)));
}

// Returns the content of an object's dialog, by label.
function detailsOf(object) {
  const address = new URL(location);
  address.hash = new URLSearchParams({ object: object.file });
  return {
    Status: makeStatus(object.integrity),
    Lint: makeStatus(object.lint),
    Numerics: makeStatus(object.numerics),
    Rebuild: object.rebuild ? makeCopyable(object.rebuild) : "It has no source to rebuild",
    Address: makeCopyable(address.href),
    "SHA-256": object.sha256,
    Spec: JSON.stringify(object.spec, null, 1).replace(/\s+/g, " "),
    Sources: describeSources(object),
    Toolchain: describeToolchain(object.toolchain),
    Introduced: describeCommit(object.commit),
    Pointer: `${object.pointer.path} (${object.pointer.md5})`,
    Shards: `${object.shards.join(", ") || "None"}\narchive key ${object.toc_key}`,
    Descriptor: object.descriptor_id ?? "None",
  };
}

function describeSources({ has_source, sources, settings }) {
  if (has_source) return Object.entries(sources).map(([path, digest]) => `${digest}  ${path}`).join("\n");
  if (settings.origin) return `None: imported prebuilt from ${settings.origin}, under ${settings.license}`;
  return "None: it is kept as it was adopted";
}

function describeToolchain(toolchain) {
  const lines = [];
  for (const [key, value] of Object.entries(toolchain)) {
    lines.push(`${key}: ${typeof value === "string" ? value : JSON.stringify(value)}`);
  }
  return lines.length ? lines.join("\n") : "Unknown";
}

function describeCommit(commit) {
  if (!commit) return "Not committed yet";
  return `${commit.id}\n${commit.date} ${commit.author}: ${commit.subject}`;
}
