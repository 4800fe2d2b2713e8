"""What hipDNN's provider has before krepro comes: descriptors in the authored form, and shards.

The objects are real ones, borrowed from the first release's workspace. The ids are not krepro's.
"""

import functools
import hashlib
import json
import posixpath
import tarfile
import uuid

from krepro.formats import code_object, kpack
from support import CHECKOUT, Project

MEMBERS = {"gfx12-generic": ["gfx1200", "gfx1201"]}
ROOT = "arch_content/hip-kernel-provider"


@functools.cache
def sample(target, threads=64):
    """One of two different objects, for gfx942, gfx950 or gfx12-generic."""
    op = "rocke/add/{}/add" if target == "gfx950" else "external/saxpy/{}/saxpy"
    with tarfile.open(CHECKOUT / "tests/earlier_releases/e3b011f.tar.gz") as archive:
        return archive.extractfile(f"./workspace/{op.format(target)}_t{threads}.hsaco").read()


def with_features(content, xnack="", sramecc=""):
    """The bits that clang sets for a target such as `gfx942:xnack+`."""
    bits = {"": 1, "-": 2, "+": 3}
    return content[:49] + bytes([bits[xnack] | bits[sramecc] << 2]) + content[50:]


def symbol_in(content):
    return code_object.read(content).kernels[0].symbol


def id_of(name):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def descriptor(name, kind, /, **keys):
    return {"version": "1.0", "id": id_of(f"{name}.{kind}"), "name": f"{name} {kind}", **keys}


def shared_descriptors(name, dialect="a", engine=None):
    """By kind."""
    scorer, binding = {"kind": "native", "payload": f"{name}.score"}, {}
    if dialect == "b":
        scorer = {"adapter": "native", "objective": "max", "native": {"symbol": f"{name}.score"}}
        binding["sort_kernel_catalog"] = {"default": id_of(f"{name}.uhd")}
    else:
        binding["heuristic"] = id_of(f"{name}.uhd")
    fields = [
        {"name": "threads", "type": "int"},
        {"name": "layout", "type": "string", "default_value": "rows"},
    ]
    engine_keys = {"metadata": id_of(f"{name}.kmd"), "knobs": ["threads"], **binding}
    return {
        "kmd": descriptor(name, "kmd", fields=fields),
        "uhd": descriptor(name, "uhd", **scorer),
        "udd": descriptor(name, "udd", dispatch_symbol=f"{name}.dispatch"),
        "umd": descriptor(name, "umd", scope="kernel", match_symbol=f"{name}.match"),
        "ued": descriptor(name, "ued", **engine_keys, graph_match={"native": f"{name}.graph"})
        | {"name": engine or f"theirs:{name}"},
    }


def pack_of(name, target, arches, kernels):
    return descriptor(
        f"{name}/{target}",
        "kdp",
        arch=arches,
        engine=id_of(f"{name}.ued"),
        dispatch=id_of(f"{name}.udd"),
        matchers=[id_of(f"{name}.umd")],
        kernelDescriptors=kernels,
    )


class Tree(Project):
    """A folder of the provider's."""

    def read(self, path):
        return json.loads((self / path).read_text(encoding="utf-8-sig"))

    def put(self, path, document):
        self.write(path, json.dumps(document, indent=2) + "\n")

    def change(self, path, how):
        document = self.read(path)
        how(document)
        self.put(path, document)

    def author(self, folder, targets=("gfx942", "gfx12-generic"), dialect="a"):
        """An op with two objects for each target, and upstream's manifest beside them."""
        name = posixpath.basename(folder)
        for kind, body in shared_descriptors(name, dialect).items():
            self.put(f"{folder}/{name}.{kind}.json", body)
        for target in targets:
            self._author_target(folder, name, target)

    def _author_target(self, folder, name, target):
        arches = MEMBERS.get(target, [target])
        kernels, instances = [], []
        for threads in (64, 256):
            content, file = sample(target, threads), f"{name}_t{threads}.hsaco"
            self.write(f"{folder}/{target}/{file}", content)
            source = {"kind": "hsaco", "file": file, "symbol": symbol_in(content)}
            keys = {"metadata": {"threads": threads}, "priority": 1000 - threads, "arch": arches}
            kernels.append(descriptor(f"{target}/{file}", "ukd", kernel_source=source, **keys))
            digest = hashlib.sha256(content).hexdigest()
            instances.append({**source, "bytes": len(content), "sha256": digest})
        self.put(f"{folder}/{target}/{name}.kdp.json", pack_of(name, target, arches, kernels))
        toolchain = {"flydsl_version": "0.3.4", "rocm_version": "7.2.1"}
        manifest = {"manifest_version": 1, "arch": target, "op": name, "toolchain": toolchain}
        self.put(f"{folder}/{target}/manifest.json", manifest | {"instances": instances})
        self.write(f"{folder}/{target}.SOURCE.md", "How these were made.\n")

    def install(self, name, archive="hip_kernel_provider", engine=None):
        """As the provider's own packer leaves one kernel for gfx942 in its plugin's folder."""
        content, shard = sample("gfx942"), f"{ROOT}/gfx942"
        library = f"kpack/{archive}_gfx942.kpack"
        entries = [(name, kpack.Compressor()(content))]
        self.write(f"{shard}/{library}", kpack.write(archive, "gfx942", entries))
        source = {
            "kind": "kpack",
            "library": f"../{library}",
            "toc_key": name,
            "symbol": symbol_in(content),
            "sha256": hashlib.sha256(content).hexdigest(),
            "signature": [
                each.to_json() for each in code_object.read(content).kernels[0].arguments
            ],
        }
        kernel = descriptor(name, "ukd", kernel_source=source, metadata={"threads": 64})
        bodies = shared_descriptors(name, engine=engine)
        bodies["kdp"] = pack_of(name, "gfx942", ["gfx942"], [kernel])
        for kind, body in bodies.items():
            self.put(f"{shard}/{name}/{name}.{kind}.json", body)


def resolved(root):
    """Each kernel's bytes by its id, found as the provider finds them in one shard."""
    found = {}
    for path in [*root.rglob("*.kdp.json"), *root.rglob("*.ukd.json")]:
        body = json.loads(path.read_text())
        for kernel in body.get("kernelDescriptors", [body]):
            if isinstance(kernel, dict):
                source = kernel["kernel_source"]
                archive = kpack.read((path.parent / source["library"]).read_bytes())
                (entry,) = (e for e in archive.entries.values() if e.key == source["toc_key"])
                found[kernel["id"]] = archive.extract(entry)
                assert hashlib.sha256(found[kernel["id"]]).hexdigest() == source["sha256"]
    return found
