// Finding objects, their table, and one object's details.

const COLUMNS = {
  name: "Name", op: "Op", target: "Target", sha256: "SHA-256", integrity: "Status", numerics: "Numerics",
  vgprs: "VGPRs", sgprs: "SGPRs", lds_bytes: "LDS (bytes)", spills: "Spills", bytes: "Size (bytes)",
};
// A shorter word, such as d64 or 16384, would fit digests by chance.
const SHORTEST_DIGEST = 6;

function fits(object, word) {
  const isInItsNames = [object.file, ...object.shards].some((text) => text.toLowerCase().includes(word));
  const ids = [object.sha256, object.descriptor_id ?? ""].map((id) => id.toLowerCase());
  return isInItsNames || word === object.toc_key.toLowerCase()
    || (word.length >= SHORTEST_DIGEST && ids.some((id) => id.startsWith(word)));
}

// `sort` is a column's key, with a minus for the reverse order.
function matching({ q, op, arch, sort }) {
  const words = q.toLowerCase().replaceAll("sha256:", "").split(/\s+/);
  const key = sort.replace("-", "");
  const sign = sort.startsWith("-") ? -1 : 1;
  return data.objects
    .filter((object) => (!op || object.op === op) && (!arch || object.shards.includes(arch)))
    .filter((object) => words.every((word) => fits(object, word)))
    .sort((a, b) => sign * ((a[key] > b[key]) - (a[key] < b[key])));
}

function cellsOf(object, address) {
  const cells = { ...object, name: make("a", { href: address }, object.name), sha256: object.sha256.slice(0, 12),
    integrity: marked(object.integrity), numerics: marked(object.numerics) };
  return Object.keys(COLUMNS).map((key) => typeof cells[key] === "number" ? number(cells[key]) : cells[key]);
}

function detailsOf(object) {
  const lines = (mapping) => Object.entries(mapping).map(([key, value]) =>
    `${key}: ${typeof value === "string" ? value : JSON.stringify(value)}`).join("\n");
  const { commit, pointer, settings } = object;
  const origin = settings.origin ? `imported prebuilt from ${settings.origin}, under ${settings.license}`
    : "it is kept as it was adopted";
  const address = new URL(location);
  address.hash = new URLSearchParams({ object: object.file });
  return {
    Status: marked(object.integrity),
    Numerics: marked(object.numerics),
    Rebuild: object.rebuild ? copyable(object.rebuild) : "It has no source to rebuild",
    Address: copyable(address.href),
    "SHA-256": object.sha256,
    Spec: JSON.stringify(object.spec, null, 1).replace(/\s+/g, " "),
    Sources: object.has_source
      ? Object.entries(object.sources).map(([path, digest]) => `${digest}  ${path}`).join("\n")
      : `None: ${origin}`,
    Toolchain: lines(object.toolchain) || "Unknown",
    Introduced: commit ? `${commit.id}\n${commit.date} ${commit.author}: ${commit.subject}` : "Not committed yet",
    Pointer: `${pointer.path} (${pointer.md5})`,
    Shards: `${object.shards.join(", ") || "None"}\nas ${object.toc_key}`,
    Descriptor: object.descriptor_id ?? "None",
  };
}
