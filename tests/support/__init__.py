"""A real workspace to test in: git, DVC, Snakemake and the real compilers, with tiny kernels."""

import contextlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from krepro.cli.main import main
from krepro.formats import pointer
from krepro.model.filters import Filters
from krepro.model.shard_layout import INSTALL, LOADER_ROOT
from krepro.model.workspace import Workspace
from krepro.regen import steps
from krepro.regen.compile import Compilation
from krepro.regen.plan import Goal
from krepro.storage.cache.session import open_cache
from krepro.storage.dvc.project import blob_path
from krepro.storage.files import list_files
from krepro.toolchain.client import Worker

CHECKOUT = Path(__file__).parents[2]
OPS = Path(__file__).with_name("ops")
SHARDS = f"{INSTALL}/{LOADER_ROOT}"
REMOTE, QUARANTINE = ".git/krepro/remote", ".git/krepro/quarantine"
REQUIREMENTS = "workflow/envs/toolchain.lock"
SCALE = "flydsl/scale"
SCALE_F32 = f"{SCALE}/gfx942/scale_f32_n64.hsaco"
HIP, ASSEMBLY = "external/saxpy", "external/fill"
TILE, CONV, RMSNORM = "rocke/tile", "rocke/conv_fwd", "flydsl/rmsnorm"
RMSNORM_ROW = "[{dtype: bf16, N: null, scale_f32: 0, store_rstd: 0}]"
CONV_ROW = (
    "[{N: 1, Hi: 9, Wi: 7, C: 6, K: 35, Y: 3, X: 2, sH: 2, pH: 1, dW: 2, dtype: fp16, tile_k: 64}]"
)
_SKELETON = "Snakefile dvc.yaml params.yaml .gitignore .gitattributes .dvcignore".split()
_SKELETON += [".dvc/config", ".dvc/.gitignore", "profiles/default/config.yaml", REQUIREMENTS]


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def findings(self):
        return {(finding["code"], finding["path"]) for finding in self.json["findings"]}

    @property
    def only_object(self):
        """Of the answer of `trace`."""
        assert self.code == 0, self.text
        (answer,) = self.json["objects"]
        return answer

    @property
    def codes(self):
        return {code for code, _ in self.findings}


class Project:
    def __init__(self, root):
        self.root = root
        self.env = {"KREPRO_CACHE_DIR": str(root.parent / f"{root.name}-cache")}

    @property
    def cache(self):
        return Path(self.env["KREPRO_CACHE_DIR"])

    @cache.setter
    def cache(self, folder):
        self.env["KREPRO_CACHE_DIR"] = str(folder)

    @classmethod
    def create(cls, root):
        for name in _SKELETON:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, root / name)
        project = cls(root)
        project.sh("git init -q -b main")
        return project

    def copy(self, root):
        other = Project(root)
        shutil.copytree(self.root, root, symlinks=True)
        shutil.copytree(self.cache, other.cache)
        return other

    def sources_at(self, root):
        """A copy that has never been built."""
        generated = shutil.ignore_patterns("gfx*", "build", ".git", "cache")
        shutil.copytree(self.root, root, symlinks=True, ignore=generated)
        project = Project(root)
        project.sh("git init -q -b main")
        return project

    def clone(self, root, *options):
        self.sh(f"git clone -q {' '.join(options)} 'file://{self.root}' '{root}'")
        return Project(root)

    def __truediv__(self, path):
        return self.root / path

    @property
    def workspace(self):
        return Workspace(self.root)

    @property
    def last_regeneration(self):
        return json.loads((self / "build/regen.json").read_text())

    @property
    def quarantined(self):
        return self.tree(QUARANTINE)

    def blob_of(self, path):
        """Where DVC's cache, or a remote, keeps that file."""
        return blob_path(pointer.md5((self / path).read_bytes()))

    def add_library(self, key, path):
        digest = self.krepro("toolchain", "digest", path).out.strip()
        setting = f"{key}: {{path: '{path}', sha256: '{digest}'}}"
        self.edit("params.yaml", "toolchain:\n", f"toolchain:\n  {setting}\n")

    def add_op(self, path, source=None):
        source = source or OPS / Path(path).name
        shutil.copytree(source, self / path, ignore=shutil.ignore_patterns("gfx*", "__pycache__"))

    def add_catalog_op(self, path, target, rows):
        """One of this repository's real ops, cut down to a few rows."""
        self.add_op(path, CHECKOUT / path)
        if path.startswith("flydsl/") and not (self / "flydsl/blocks").exists():
            self.add_op("flydsl/blocks", CHECKOUT / "flydsl/blocks")
        text = (self / path / "op.yaml").read_text()
        text = re.sub(r"(?m)^targets: .*", f"targets: [{target}]", text)
        self.write(
            f"{path}/op.yaml", re.sub(r"(?m)^instances:\n(  .*\n)+", f"instances: {rows}\n", text)
        )

    def write(self, path, content):
        (self / path).parent.mkdir(parents=True, exist_ok=True)
        (self / path).unlink(missing_ok=True)
        (self / path).write_bytes(content if isinstance(content, bytes) else content.encode())

    def append(self, path, text):
        self.write(path, (self / path).read_text() + text)

    def edit(self, path, old, new):
        text = (self / path).read_text()
        assert old in text
        self.write(path, text.replace(old, new))

    def flip(self, path, offset=-200):
        """Damage a file as a disk would: its size and time stay."""
        stat, content = (self / path).stat(), bytearray((self / path).read_bytes())
        content[offset] ^= 0x40
        (self / path).chmod(0o644)
        (self / path).write_bytes(content)
        os.utime(self / path, ns=(stat.st_atime_ns, stat.st_mtime_ns))

    def tree(self, path):
        return {name: Path(entry).read_bytes() for name, entry in list_files(self / path).items()}

    def sh(self, command, *, check=True, **env):
        done = subprocess.run(
            command,
            shell=True,
            cwd=self.root,
            env=os.environ | self.env | env,
            capture_output=True,
            text=True,
            timeout=400,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return Outcome(done.returncode, done.stdout, done.stderr)

    def commit(self, message="change"):
        self.sh(f"git add -A && git commit -q -m '{message}'")
        return self.sh("git rev-parse HEAD").out.strip()

    def dirty(self):
        return self.sh("git status --porcelain").out

    @contextlib.contextmanager
    def entered(self, cwd="."):
        """This process, as if it had been started there. That saves the interpreter's start."""
        with mock.patch.dict(os.environ, self.env), contextlib.chdir(self / cwd):
            yield

    def krepro(self, *arguments, cwd="."):
        out, err = io.StringIO(), io.StringIO()
        with self.entered(cwd), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            code = main([str(argument) for argument in arguments])
        return Outcome(code, out.getvalue(), err.getvalue())

    def repair_until_clean(self, *flags):
        """A repair of the objects can leave the shards behind, which takes a second round."""
        for _ in range(3):
            findings = self.krepro("audit", "--json", *flags).json["findings"]
            if not findings:
                return
            for repair in dict.fromkeys(finding["repair"] for finding in findings):
                self.sh(repair)
        raise AssertionError(f"still wrong after its repairs: {findings}")

    def prepare(self, ops=(), targets=(), names=(), fresh=False):
        with self.entered():
            return steps.plan_work(
                self.root, Goal(Filters(ops, targets, names), is_all_fresh=fresh)
            )

    def compilation(self, work):
        return Compilation(
            work.workspace,
            work.plan,
            Worker(self.root, self / "build/scratch"),
            open_cache(work.cache),
        )

    def compile(self, **goal):
        """Return the compile step's results by name. Nothing is validated or recorded."""
        work = self.prepare(**goal)
        results = self.compilation(work).compile(work.plan.tasks)
        return {getattr(result, "built", result).name: result for result in results}

    def validate(self, **goal):
        work = self.prepare(**goal)
        return self.compilation(work).validate(work.plan.tasks)

    def regenerate(self, **goal):
        """`snakemake regen`, without Snakemake's start."""
        summary = steps.run_to_completion(self.prepare(**goal))
        assert not summary.failures, summary.failures[0]
        return summary


def without_call(number):
    """The start of a command that runs in a sandbox with no such system call."""
    return f"{sys.executable} {Path(__file__).with_name('refuse_call.py')} {number}"


def counts(report):
    report = report if isinstance(report, dict) else vars(report)
    return report["compiled"], report["cached"], report["unchanged"]
