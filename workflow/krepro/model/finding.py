"""Defines findings, the problems that checks report, and documents each finding code.

The manual's reference of the codes is generated from `Code`.
"""

import enum
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from krepro.model.repairs import Repair


class Group(enum.StrEnum):
    """A heading under which the manual lists finding codes."""

    RECORDS = "A folder's records"
    SOURCES = "Sources and settings"
    DATA = "A folder's objects"
    SHARDS = "Descriptors and shards"
    STORAGE = "The remote and the repository"
    VERIFICATION = "Rebuilds, attestations and numerics"
    LINT = "Lint"
    REVIEW = "Reviews"
    TUNING = "Tuning"
    RELEASE = "Making a release"
    RECEIVED = "Verifying a release"
    ANY = "Any check"


class Code(enum.StrEnum):
    """The kind of a finding. Programs depend on the values, so a value never changes.

    Each entry gives the value, the `group`, the `meaning` and the `remedy`. The meaning is one or
    two sentences of Markdown with no links, and says so if the finding can be a warning. The remedy
    is one sentence with the usual repair.
    """

    group: Group
    meaning: str
    remedy: str

    def __new__(cls, value: str, group: Group, meaning: str, remedy: str) -> Self:
        code = str.__new__(cls, value)
        code._value_ = value
        code.group = group
        code.meaning = meaning
        code.remedy = remedy
        return code

    NEVER_BUILT = (
        "never-built",
        Group.RECORDS,
        "An op declares the folder, but the folder has no lock, no `.sha256` file and no pointer.",
        "Run `snakemake regen`.",
    )
    RECORD_MISSING = (
        "record-missing",
        Group.RECORDS,
        "The folder's lock, `.sha256` file or pointer does not exist, although at least one of "
        "the three does.",
        "Restore the file from git, or run `snakemake regen`.",
    )
    RECORD_UNREADABLE = (
        "record-unreadable",
        Group.RECORDS,
        "The folder's lock, `.sha256` file or pointer is malformed, or the lock belongs to "
        "another target.",
        "Restore the file from git, or run `snakemake regen`.",
    )
    RECORD_ALTERED = (
        "record-altered",
        Group.RECORDS,
        "The lock does not match its seals, so a merge or an edit has changed it since krepro "
        "wrote it. Objects whose entries changed do not count as current.",
        "Run `snakemake regen`.",
    )
    MERGE_CONFLICT = (
        "merge-conflict",
        Group.RECORDS,
        "A lock, a `.sha256` file, a pointer or `dvc.lock` holds both sides of a merge.",
        "Run `snakemake`, and commit the result.",
    )
    RECORD_MISMATCH = (
        "record-mismatch",
        Group.RECORDS,
        "The folder's `.sha256` file, pointer or manifest disagrees with its lock. For an old "
        "revision, it can also mean that the pointer or the lock is missing or unreadable.",
        "Run `snakemake regen`, or for an old revision use another revision instead.",
    )
    ORPHAN = (
        "orphan",
        Group.RECORDS,
        "A folder or its records still exist, but no op declares that folder any more.",
        "Run `snakemake regen`, which removes the folder.",
    )
    INTERRUPTED = (
        "interrupted",
        Group.RECORDS,
        "A regeneration was stopped while it was replacing folders.",
        "Run `snakemake regen`.",
    )

    STALE_SOURCE = (
        "stale-source",
        Group.SOURCES,
        "An input of an object has changed, appeared or been deleted since the object was "
        "compiled.",
        "Run `snakemake regen`.",
    )
    STALE_ROW = (
        "stale-row",
        Group.SOURCES,
        "A row, or the op's `kernels`, `spills`, `grid_rule` or `kept`, has changed since the "
        "folder was recorded, or the lock was made for another op. For imported and adopted "
        "objects, it can also mean that the rows or descriptors do not match the objects.",
        "Run `snakemake regen`, after correcting any row or descriptor that the finding says is "
        "wrong.",
    )
    STALE_PIN = (
        "stale-pin",
        Group.SOURCES,
        "The recipe has changed since the folder was built: the toolchain, the op's build "
        "settings or the producer's recipe version (despite its name, the code has nothing to do "
        "with `pinned`). It is also reported for an adopted op that was given a source but has "
        "not been attached.",
        "Run `snakemake regen`, or `krepro attach OP` for an adopted op.",
    )
    SETTING_IGNORED = (
        "setting-ignored",
        Group.SOURCES,
        "A setting in `op.yaml` or `params.yaml` has no effect, and a regeneration refuses the "
        "op. It is only a warning while the folder's lock is from an earlier release.",
        "Remove the setting, or add the other setting that it needs.",
    )
    TOOLCHAIN_NOT_LOCKED = (
        "toolchain-not-locked",
        Group.SOURCES,
        "A toolchain's `.in` file asks for a package or an exact version that its requirements "
        "file does not have, so the edit has had no effect yet. It is a warning.",
        "Run `krepro toolchain lock`, and then `krepro toolchain install`.",
    )
    CREDENTIALS_IN_URL = (
        "credentials-in-url",
        Group.SOURCES,
        "The op's `origin` holds a password or a token, which would ship in the `NOTICE` of each "
        "shard.",
        "Remove the credentials from `origin`, and revoke them.",
    )
    NOT_OBSERVED = (
        "not-observed",
        Group.SOURCES,
        "An object came from a compile that krepro did not observe, so it may have more inputs "
        "than its lock lists. This is a warning.",
        "Run `snakemake regen` on a system that allows krepro to observe compiles.",
    )
    OLD_COMPILE = (
        "old-compile",
        Group.SOURCES,
        "An earlier release of krepro compiled an object, so a build from scratch might give "
        "other bytes, and the next regeneration will compile it once more. This is a warning.",
        "Run `snakemake regen` once, on a machine with the toolchain.",
    )
    NOT_REPRODUCIBLE = (
        "not-reproducible",
        Group.SOURCES,
        "An object is listed under `pinned` in `op.yaml`, so it is kept and the audit does not "
        "rebuild it. This is a warning.",
        "Remove the pin once the object reproduces.",
    )
    PIN_LAPSED = (
        "pin-lapsed",
        Group.SOURCES,
        "An object is listed under `pinned` in `op.yaml`, but no longer has the pinned SHA-256. "
        "This is a warning.",
        "Update the pin's `sha256`, or remove the pin.",
    )

    DATA_NOT_PULLED = (
        "data-not-pulled",
        Group.DATA,
        "The folder is recorded in git, but its objects are not in the working tree.",
        "Run `dvc pull`, or `snakemake regen` if the remote does not have the objects.",
    )
    DATA_OTHER_REVISION = (
        "data-other-revision",
        Group.DATA,
        "The folder is complete, but holds the objects of another revision. This is usual after "
        "`git checkout`, which does not touch the objects.",
        "Run `dvc checkout`, or `dvc pull` if DVC's cache does not have the objects.",
    )
    DATA_MISSING = (
        "data-missing",
        Group.DATA,
        "A file that the `.sha256` file lists is missing from the folder.",
        "Restore the file with `dvc pull --force`, or run `snakemake regen`.",
    )
    DATA_EXTRA = (
        "data-extra",
        Group.DATA,
        "The folder holds a file that its `.sha256` file does not list.",
        "Delete the file, or move it out of the folder.",
    )
    DATA_DAMAGED = (
        "data-damaged",
        Group.DATA,
        "A file in the folder does not have its recorded SHA-256.",
        "Delete the file and run `dvc pull --force`, or run `snakemake regen`.",
    )
    OBJECT_UNFIT = (
        "object-unfit",
        Group.DATA,
        "An object has its recorded SHA-256, but is not what the lock describes, is built for "
        "another target, or could not be loaded.",
        "Compile or import the object again, with the command that the finding gives.",
    )
    FIXED_FEATURES = (
        "fixed-features",
        Group.DATA,
        "An object loads only with one setting of xnack or sramecc, but hipDNN would offer it to "
        "every GPU of its architecture. It is an error for the final stages, the audit and "
        "`publish`, and a warning elsewhere or while the lock is from an earlier release.",
        "Build the object for any setting, or accept the setting under `features` in `op.yaml`.",
    )
    NOT_SHIPPED = (
        "not-shipped",
        Group.DATA,
        "No descriptor of an adopted op names the object, so it is stored but goes into no "
        "shard. This is a warning.",
        "Add the object's kernel to a pack, or adopt the op again without the object.",
    )
    NOT_ADOPTED = (
        "not-adopted",
        Group.DATA,
        "`krepro adopt` left an op where it was, for example because its data was not pulled or "
        "a kernel has no object. It is a warning for a hidden file, and for a file that belongs "
        "to no op if some op was found.",
        "Fix the cause and adopt the op again, or leave it with its present packer.",
    )

    DESCRIPTOR_MISSING = (
        "descriptor-missing",
        Group.SHARDS,
        "A file that the objects call for is missing from `build/descriptors`, or that folder "
        "has not been written.",
        "Run `krepro descriptors`.",
    )
    DESCRIPTOR_EXTRA = (
        "descriptor-extra",
        Group.SHARDS,
        "A file in `build/descriptors` belongs to no selected object.",
        "Run `krepro descriptors`.",
    )
    DESCRIPTOR_CHANGED = (
        "descriptor-changed",
        Group.SHARDS,
        "A file in `build/descriptors` differs from what the objects and their specs give.",
        "Run `krepro descriptors`.",
    )
    SHARD_MISSING = (
        "shard-missing",
        Group.SHARDS,
        "A shard or a file in it is missing, or packing did not finish.",
        "Run `krepro pack`, and install the shards again if the finding is in an installed tree.",
    )
    SHARD_EXTRA = (
        "shard-extra",
        Group.SHARDS,
        "A shard belongs to no selected architecture, or a file in a shard belongs to no "
        "selected op.",
        "Run `krepro pack`, and install the shards again if the finding is in an installed tree.",
    )
    SHARD_CHANGED = (
        "shard-changed",
        Group.SHARDS,
        "A file in a shard differs from what `krepro pack` would write, or is a link.",
        "Run `krepro pack`, and install the shards again if the finding is in an installed tree.",
    )
    ARCHIVE_UNREADABLE = (
        "archive-unreadable",
        Group.SHARDS,
        "A `.kpack` archive is malformed, does not list its shard's architecture, or is not "
        "accepted by upstream's reader.",
        "Run `krepro pack`, and install the shards again if the finding is in an installed tree.",
    )
    ENTRY_MISSING = (
        "entry-missing",
        Group.SHARDS,
        "An archive lacks an object that a descriptor or a lock names.",
        "Run `krepro pack`, and install the shards again if the finding is in an installed tree.",
    )
    ENTRY_EXTRA = (
        "entry-extra",
        Group.SHARDS,
        "An archive holds an object that no descriptor or lock names.",
        "Run `krepro pack`, and install the shards again if the finding is in an installed tree.",
    )
    ENTRY_DAMAGED = (
        "entry-damaged",
        Group.SHARDS,
        "An object in an archive cannot be extracted, or does not have the SHA-256 in its "
        "descriptor or lock.",
        "Run `krepro pack`, and install the shards again if the finding is in an installed tree.",
    )
    ENTRY_MISMATCH = (
        "entry-mismatch",
        Group.SHARDS,
        "An object in an archive has the right SHA-256, but does not match its descriptor: it is "
        "built for another architecture, lacks the kernel, or has another signature.",
        "Run `krepro pack`, and install the shards again if the finding is in an installed tree.",
    )
    LOADER_DROPS_FILE = (
        "loader-drops-file",
        Group.SHARDS,
        "hipDNN's loader would silently drop a descriptor, because it is invalid or shares its "
        "id with a different file. It is a warning if the file may be another packer's, which a "
        "newer loader might read.",
        "Correct the descriptor's source (the op's `op.yaml` or its authored descriptors), and "
        "pack again.",
    )
    LOADER_DROPS_PACK = (
        "loader-drops-pack",
        Group.SHARDS,
        "hipDNN's loader would silently drop a pack and its kernels, for example because a "
        "kernel's metadata does not match the engine's schema. It is a warning in another "
        "packer's part of a shard if krepro cannot read all of that part.",
        "Correct the descriptor's source (the op's `op.yaml` or its authored descriptors), and "
        "pack again.",
    )
    LOADER_DROPS_ENGINE = (
        "loader-drops-engine",
        Group.SHARDS,
        "hipDNN's loader would silently drop a whole engine, for example because another engine "
        "has its name or two of its kernels have the same metadata. It is a warning in another "
        "packer's part of a shard if krepro cannot read all of that part.",
        "Correct the descriptor's source (the op's `op.yaml` or its authored descriptors), and "
        "pack again.",
    )
    PROVIDER_MISMATCH = (
        "provider-mismatch",
        Group.SHARDS,
        "A descriptor uses something that only some generations of hipDNN's loader read, and "
        "the workspace ships to another generation, or to all of them. It is a warning if the "
        "file is another packer's.",
        "Name your provider's loader with `provider` in `params.yaml`, or stop using what the "
        "message names and pack again.",
    )
    VOCABULARY_PARTIAL = (
        "vocabulary-partial",
        Group.SHARDS,
        "A pack translates some values of a metadata field, but not all of them. hipDNN would "
        "load the pack, but upstream's checking scripts would fail.",
        "Set `descriptors.version: 3` in `params.yaml`, or list every value under `translate`, "
        "and pack again.",
    )
    SCORER_OFF = (
        "scorer-off",
        Group.SHARDS,
        "hipDNN's loader would keep an engine but rank its kernels without its scorer, because "
        "the shard lacks the scorer or its model. This is a warning.",
        "Add the scorer and its model to the op's descriptors.",
    )
    SYMBOL_MISSING = (
        "symbol-missing",
        Group.SHARDS,
        "An engine names a native symbol that the provider lacks, according to the file given "
        "with `--symbols`. It is a warning if the name appears only as the end of a longer name, "
        "since a linker may have merged the two.",
        "Register the symbol in the provider, or correct its name.",
    )
    SHARD_SHARED = (
        "shard-shared",
        Group.SHARDS,
        "An installed tree also holds other packers' files or shards. This is a warning that no "
        "lock says what those files should be, so they were checked only for clashes and against "
        "the loader's rules.",
        "Check those files with the packer that wrote them.",
    )
    FILE_IN_THE_WAY = (
        "file-in-the-way",
        Group.SHARDS,
        "An install would overwrite a file of another packer with different content.",
        "Ship the op with one packer only, or if the file is an archive, change `pack.archive` "
        "in `params.yaml`.",
    )

    REMOTE_MISSING = (
        "remote-missing",
        Group.STORAGE,
        "A blob that a pointer needs is not on the remote, or these credentials may not read it. "
        "For an old revision, it can also mean that the pointer's remote is not configured here.",
        "Run `snakemake publish`, or `krepro publish --rev REV` for an old revision.",
    )
    REMOTE_CORRUPT = (
        "remote-corrupt",
        Group.STORAGE,
        "A blob on the remote does not have its recorded digest.",
        "Run `snakemake publish`, or `krepro publish --rev REV` for an old revision.",
    )
    REMOTE_INSIDE = (
        "remote-inside",
        Group.STORAGE,
        "The remote is a folder inside the checkout, where `git clean -x` would delete it.",
        "Move the folder out of the checkout, and run `dvc remote modify NAME url PLACE`.",
    )
    INPUT_IGNORED = (
        "input-ignored",
        Group.STORAGE,
        "Git ignores a file that is an input of an object, so a clone would not have it.",
        "Add the file with `git add -f`.",
    )
    INPUT_UNTRACKED = (
        "input-untracked",
        Group.STORAGE,
        "A clone would lack an input or a folder's records, because git does not track the file "
        "yet, or the input is an empty folder or lies outside the repository. For `publish`, it "
        "is a warning if the file only needs to be added.",
        "Add the file with `git add`, after moving it into the repository if necessary.",
    )
    SPARSE_CHECKOUT = (
        "sparse-checkout",
        Group.STORAGE,
        "The checkout is sparse, or lacks a submodule that can hold ops, so the verdict does not "
        "cover those ops. This is a warning, except that an absent submodule is an error for the "
        "final stages unless `--ops` or `--without` is given.",
        "Run `git sparse-checkout disable` or `git submodule update --init`.",
    )

    REBUILD_DIFFERS = (
        "rebuild-differs",
        Group.VERIFICATION,
        "An object or its launch came out differently when it was compiled again, and both files "
        "are kept under `build/rebuild/`. For `krepro attach` it is a warning, unless the row "
        "does not build at all.",
        "Compile it again with `snakemake regen --config fresh=true`, and if it still varies, "
        "fix the kernel or list it under `pinned`.",
    )
    SHARED_CACHE_DIFFERS = (
        "shared-cache-differs",
        Group.VERIFICATION,
        "The shared cache has another object, or another record of it, than a rebuild from the "
        "same inputs gave.",
        "Remove the entry with the `krepro cache --remove` that the finding gives.",
    )
    REBUILD_NOT_CHECKED = (
        "rebuild-not-checked",
        Group.VERIFICATION,
        "An object did not compile in a copy of the tree, so nothing could be compared.",
        "Run `krepro compile NAME` to see why the compile fails.",
    )
    BATCH_NOT_CHECKED = (
        "batch-not-checked",
        Group.VERIFICATION,
        "A job on a cluster was to lint, run or rebuild an object. Its outcome is missing, or is for "
        "other bytes, settings or inputs than the workspace has now.",
        "Run the same `snakemake` command again, and change no file while it runs.",
    )
    CANNOT_BE_BUILT = (
        "cannot-be-built",
        Group.VERIFICATION,
        "`audit --since` or `publish --from-source` needs an imported, kept or pinned object, "
        "which no compile gives. It is neither on this machine nor on a remote that could be read.",
        "Have a maintainer put the object into its folder, and run `krepro publish`.",
    )
    NO_SOURCE = (
        "no-source",
        Group.VERIFICATION,
        "An imported object, or an adopted object that is listed under `kept`, has no source "
        "that gives its bytes, so it is not rebuilt. This is a warning.",
        "Get the source from the vendor, or for an adopted op fix the source and run `krepro "
        "attach OP` again.",
    )
    ATTESTATION_MISSING = (
        "attestation-missing",
        Group.VERIFICATION,
        "A shard has no attestation, although `--key` or `--attestations` requires one.",
        "Run `krepro attest`, with `--key PRIVATE.pem` if it must be signed.",
    )
    ATTESTATION_INVALID = (
        "attestation-invalid",
        Group.VERIFICATION,
        "A shard's attestation is malformed, is not signed by the given key, or does not match "
        "the shard and the commit that it names.",
        "Find out what changed, and then run `krepro attest` again.",
    )
    ATTESTATION_UNVERIFIED = (
        "attestation-unverified",
        Group.VERIFICATION,
        "An attestation is signed, but no key was given to check the signature. This is a warning.",
        "Run `krepro audit --key PUBLIC.pem`.",
    )
    NUMERICS_FAILED = (
        "numerics-failed",
        Group.VERIFICATION,
        "A kernel gave wrong results or faulted, or its reference failed. In tuning, it also "
        "means that a candidate is recorded as failed, or ran too briefly to be timed.",
        "Fix the kernel or its reference, regenerate, and run `krepro numerics` again.",
    )
    NUMERICS_CANNOT_RUN = (
        "numerics-cannot-run",
        Group.VERIFICATION,
        "An object could not be checked, for example because the engine lacks one of its "
        "instructions, or because HIP or the device failed. This is an error, although the "
        "kernel may be correct.",
        "Check the object with another `--engine`, or publish it unchecked with `--skip-numerics`.",
    )
    NUMERICS_NOT_RUN = (
        "numerics-not-run",
        Group.VERIFICATION,
        "No case of the reference ran an object, or one of the object's kernels.",
        "Give the reference a case that launches the kernel, or give the adopted object a row.",
    )
    NUMERICS_NOT_COVERED = (
        "numerics-not-covered",
        Group.VERIFICATION,
        "The op's reference says that it does not cover an object, so the object's results are "
        "unchecked. This is a warning.",
        "Give the reference a case for the object.",
    )
    LINT_WAIT = (
        "lint-wait",
        Group.LINT,
        "A register is read or overwritten before the wait for its load, or a barrier comes before the "
        "wait for an LDS store. For an imported object, this and the other findings of lint are warnings.",
        "Insert the wait that the finding names.",
    )
    LINT_HAZARD = (
        "lint-hazard",
        Group.LINT,
        "Two instructions that the hardware does not keep apart have too few wait states between them.",
        "Insert the `s_nop` or the other instruction that the finding names.",
    )
    LINT_ERRATUM = (
        "lint-erratum",
        Group.LINT,
        "The code has an instruction in a form that its processor is known to get wrong.",
        "Avoid that form, as the finding says.",
    )
    LINT_RESOURCES = (
        "lint-resources",
        Group.LINT,
        "A kernel uses registers that it does not have, cannot be launched for its registers or its "
        "LDS, or can run out of its code.",
        "Correct the kernel's descriptor, its size or its branch.",
    )
    LINT_NOT_CHECKED = (
        "lint-not-checked",
        Group.LINT,
        "Lint could not decode or follow some code, or has no rules for its target. This is an "
        "error, although the code may be correct.",
        "Review that code by hand, and accept the finding under `accept_lint` in op.yaml.",
    )
    LINT_UNREADABLE = (
        "lint-unreadable",
        Group.LINT,
        "A file that lint was given is missing, damaged or no code object.",
        "Name a whole code object, or a bundle, a library, an archive or a wheel that holds some.",
    )
    LINT_ACCEPTANCE_UNUSED = (
        "lint-acceptance-unused",
        Group.LINT,
        "An entry of `accept_lint` matches no finding of its op. This is a warning.",
        "Remove the entry, or correct it.",
    )
    REGRESSION = (
        "regression",
        Group.REVIEW,
        "A change makes an object worse in a way that `krepro diff --fail-on` names.",
        "Fix the kernel, or accept the regression with `--accept` and a reason.",
    )
    SOURCES_NOT_CHECKED = (
        "sources-not-checked",
        Group.REVIEW,
        "`krepro diff --fail-on` cannot tell whether the later revision's locks are up to date.",
        "Correct the cause that the message gives.",
    )
    CODE_NOT_COMPARED = (
        "code-not-compared",
        Group.REVIEW,
        "`krepro diff --isa` could not get a version of an object, or could not disassemble it. "
        "Or `krepro diff FILE FILE` could not read a part of a library.",
        "Publish that version from a clone that has it, or install its toolchain.",
    )
    NO_REFERENCE = (
        "no-reference",
        Group.VERIFICATION,
        "An op names no reference, so its results cannot be checked and its objects cannot be "
        "timed. For `audit --since` it is a warning.",
        "Name a file under `reference` in `op.yaml`, or set `reference: false` if the op needs "
        "no check.",
    )

    TUNING_STALE = (
        "tuning-stale",
        Group.TUNING,
        "An object's bytes, spec or launch changed after it was timed, or the winners in the "
        "tuning file disagree with its timings. Nothing is packed until this is fixed.",
        "Run `krepro tune` on the same kind of GPU, or delete the tuning file.",
    )
    NOT_TUNED = (
        "not-tuned",
        Group.TUNING,
        "Some requests have no winner, so all their candidates ship with the priorities of "
        "`op.yaml`, or the reference has changed since the timings were taken. This is a "
        "warning.",
        "Run `krepro tune` on a GPU.",
    )

    UNCOMMITTED = (
        "uncommitted",
        Group.RELEASE,
        "A file or a submodule of the workspace differs from HEAD, or git neither tracks nor "
        "ignores it. A file that a reference read must be in HEAD too, and a shipped file must "
        "have HEAD's line endings.",
        "Commit it, or move it out of the workspace.",
    )
    NOT_PUSHED = (
        "not-pushed",
        Group.RELEASE,
        "A folder's pointer says `push: false`, so its objects are on no remote.",
        "Remove that key and run `krepro publish`, or leave the folder out with `--without`.",
    )
    REMOTE_PRIVATE = (
        "remote-private",
        Group.RELEASE,
        "The remote is inside git's own folder, so the objects are published only in this clone. "
        "This is a warning.",
        "Run `dvc remote modify NAME url URL`, and then `krepro publish`.",
    )
    NO_LICENSE = (
        "no-license",
        Group.RELEASE,
        "An op has no known licence, so the SBOM says `NOASSERTION`. This is a warning.",
        "Set `license` in `params.yaml`, or for a third party's kernels in `op.yaml`.",
    )
    RELEASE_MISSING = (
        "release-missing",
        Group.RECEIVED,
        "The release's folder, or the installed tree, lacks a file that the release has.",
        "Get or unpack the release again.",
    )
    RELEASE_EXTRA = (
        "release-extra",
        Group.RECEIVED,
        "The release's folder, or the installed tree, has a file that is no part of the release. "
        "With `--shared`, this is a warning for an installed tree.",
        "Move the file away.",
    )
    RELEASE_CHANGED = (
        "release-changed",
        Group.RECEIVED,
        "A file differs from what the statements say, belongs to another release, is malformed, "
        "or is past a limit.",
        "Get or unpack the release again.",
    )
    RELEASE_SIGNATURE = (
        "release-signature",
        Group.RECEIVED,
        "A statement is not signed, or has no valid signature of the given key.",
        "Check that the key is the publisher's, and if it is, do not use the release.",
    )
    RELEASE_UNVERIFIED = (
        "release-unverified",
        Group.RECEIVED,
        "No key was given, so the files agree with each other but anyone could have made them. "
        "This is a warning.",
        "Add `--key PUBLIC.pem`, with the publisher's key.",
    )

    NOTHING_TO_CHECK = (
        "nothing-to-check",
        Group.ANY,
        "The selection is empty, or holds nothing that the command can work on. A check never "
        "passes on nothing.",
        "Add an op, or select more.",
    )


class Severity(enum.StrEnum):
    """The weight of a finding. An error makes a check fail, and a warning does not."""

    ERROR = "error"
    WARNING = "warning"


@dataclass(frozen=True, slots=True)
class Shipment:
    """The place in history of an object that has a finding."""

    sha256: str
    commit: str  # a commit that records it; in a search of history, the first
    tags: tuple[str, ...]  # every tag that records it
    is_current: bool  # whether the working tree still records it


@dataclass(frozen=True, slots=True)
class CodeSite:
    """The rule and the place of a finding in machine code. The field names are JSON keys."""

    rule: str
    member: str | None  # the entry of an archive, or the item of a bundle
    kernel: str | None
    address: int | None
    instruction: str | None
    cause_address: int | None  # of the earlier instruction, if the finding is about two
    cause_instruction: str | None
    shipment: Shipment | None = None


@dataclass(frozen=True, slots=True)
class SourceLine:
    """A line that an instruction came from. The field names are JSON keys."""

    file: str  # relative to the workspace, or to the folder of the toolchain's packages
    line: int
    text: str | None  # None if the file cannot be read


@dataclass(frozen=True, slots=True)
class Origin:
    """Where in the sources an instruction came from. The field names are JSON keys."""

    address: int
    lines: tuple[SourceLine, ...]  # its own, and then those of the calls that were inlined
    problem: str | None = None  # why there are none


@dataclass(frozen=True, slots=True)
class Finding:
    """A problem that a check found in one file, with the repair that fixes it."""

    code: Code
    path: str
    message: str
    repair: Repair
    severity: Severity = Severity.ERROR
    site: CodeSite | None = None
    origins: tuple[Origin, ...] = ()  # of the instructions that it names, if the user has asked


def warning(code: Code, path: str, message: str, repair: Repair) -> Finding:
    """Return a finding that does not make a check fail."""
    return Finding(code, path, message, repair, Severity.WARNING)


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    """Return the findings that are errors and not warnings."""
    return [finding for finding in findings if finding.severity is Severity.ERROR]
