"""Write false records that agree with each other, so that only a rebuild can show them up."""

from dataclasses import replace

from krepro.common.digests import sha256
from krepro.common.input_tree import input_digest
from krepro.formats import pointer, sha256sums
from krepro.model import lock_file, manifest
from krepro.model.folder import MANIFEST, Folder


def edit_input(project, path, file, text):
    """Rewrite an input of a folder, and return the `objects` for `forge` that claim its new digest."""
    project.write(file, text)
    digest = input_digest(text.encode())
    objects = {}
    for name, built in project.workspace.lock(Folder.beside(path, "")).objects.items():
        inputs = {one._replace(value=digest) if one.path == file else one for one in built.inputs}
        objects[name] = {"inputs": frozenset(inputs)}
    return objects


def forge(project, path, *, objects=None, code=None, **lock_fields):
    """Rewrite a folder's records, and commit them.

    `objects` has other fields for some entries, and `code` other bytes, both by the object's name.
    """
    folder = Folder.beside(path, "")
    workspace = project.workspace
    lock, op = workspace.lock(folder), workspace.ops[folder.op_path]
    files, entries = {}, {}
    for name, built in lock.objects.items():
        if name not in lock_fields.get("skipped", ()):
            content = (code or {}).get(name) or (project / path / built.file).read_bytes()
            built = replace(built, sha256=sha256(content), size=len(content))
            files[built.file] = content
            entries[name] = replace(built, **(objects or {}).get(name, {}))
    files[MANIFEST] = manifest.write(op, folder.target, lock.recipe, entries)
    md5s = {name: pointer.md5(content) for name, content in files.items()}
    contents = pointer.contents_of(md5s, sum(map(len, files.values())))
    lock = replace(
        lock, objects=entries, manifest_sha256=sha256(files[MANIFEST]), contents=contents
    )
    lock = replace(lock, **lock_fields)

    digests = {f"{folder.target}/{file}": digest for file, digest in lock.digests().items()}
    tracked = replace(pointer.read(workspace.read(folder.pointer)), contents=lock.contents)
    project.write(folder.lock, lock_file.write(lock))
    project.write(folder.digests, sha256sums.write(digests))
    project.write(folder.pointer, tracked.to_bytes())
    project.commit("Forge")
