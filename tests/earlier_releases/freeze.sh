#!/usr/bin/env bash
# Freeze what a release stores and prints: freeze.sh ARCHIVE.tar.gz
# Run it with that release's krepro, snakemake and dvc first on PATH. An archive is never made twice,
# so this script follows the newest one. Git's history has the script that made each earlier archive.
set -euo pipefail
archive=$(realpath "$1")
examples=$(dirname "$(krepro cmake dir)")/examples
top=$(mktemp -d)
trap 'rm -rf "$top"' EXIT
export KREPRO_CACHE_DIR=$top/cache DVC_NO_ANALYTICS=1
export GIT_{AUTHOR,COMMITTER}_NAME="krepro tests" GIT_{AUTHOR,COMMITTER}_EMAIL=tests@krepro.invalid
shards=build/install/lib/hipdnn_plugins/engines/arch_content/hip-kernel-provider

publish() {
    git add -A && snakemake && snakemake publish
    git add -A && git commit -qm "$1"
}

mkdir -p "$top"/frozen/{answers,shipped} "$top/vendor"
krepro init "$top/frozen/workspace"
cd "$top/frozen/workspace"
cp -r "$examples/external" .
sed -i 's/n: \[1024, 2048\]/n: 1024/' flydsl/scale/op.yaml

# The first commit has all that the release accepted and later ones refuse or build differently.

# An LLVM option that was dropped, and a builder whose error was ignored.
mkdir flydsl/loose
cat >flydsl/loose/kernel.py <<'END'
from dataclasses import dataclass

import flydsl.compiler as flyc
import flydsl.expr as fx
from flydsl.compiler.llvm_options import llvm_options


@dataclass
class Spec:
    n: int


def build(spec: Spec, arch: str) -> None:
    @flyc.kernel
    def double(A: fx.Pointer):
        A[fx.thread_idx.x] = A[fx.thread_idx.x] * 2.0

    @flyc.jit
    def launch(A: fx.Pointer):
        double(A).launch(grid=(1, 1, 1), block=(64, 1, 1))

    with llvm_options({"amdgpu-waitcnt-forcezero": True}):
        launch(flyc.from_c_void_p(fx.Float32, 0))
    assert spec.n == 0, "the results are wrong"
END
printf 'producer: flydsl\nsource: kernel.py\nbuilder: build\ntargets: [gfx942]\nname: "loose{n}"\ninstances: [{n: 1}]\n' \
    >flydsl/loose/op.yaml

# A builder that asks the host, and files in a Windows code page.
mkdir rocke/store
cat >rocke/store/kernel.py <<'END'
import os
import subprocess
from dataclasses import dataclass

from krepro.authoring.llvm import LlvmKernel


@dataclass(frozen=True)
class Spec:
    n: int
    tile: int


def build(spec: Spec, arch: str) -> LlvmKernel:
    value = spec.n * spec.tile + len(os.environ["FLAVOUR"])
    value += len(subprocess.check_output(["factor", "12"]))
    body = f"store i32 {value}, ptr addrspace(1) %p\nret void"
    return LlvmKernel(f"define amdgpu_kernel void @store(ptr addrspace(1) %p) {{\n{body}\n}}", "store")
END
printf 'n,tile,note\n8,1,caf\351\n8,2,\n' >rocke/store/rows.csv
printf '\251 Free for any use.\n' >rocke/store/NOTICE
printf '# caf\351\n' >rocke/store/op.yaml
cat >>rocke/store/op.yaml <<'END'
producer: rocke
source: kernel.py
builder: build
targets: [gfx942]
environment: {FLAVOUR: plain-vanilla}
name: "store_{n}_t{tile}"
instances: [{table: rows.csv}]
engine: {knobs: [tile]}
notice: NOTICE
END

# A library whose digest left a linked folder out, and one that had no effect.
mkdir -p third_party/{include,gain} external/gain
echo '#define GAIN 2' >third_party/gain/gain.h
ln -s ../gain third_party/include/gain
library="{path: third_party/include, sha256: '$(krepro toolchain digest third_party/include)'}"
printf '#include <gain/gain.h>\nextern "C" __attribute__((global)) void k(int *y) { *y *= GAIN; }\n' >external/gain/gain.hip
printf 'producer: hip\nsource: gain.hip\ntargets: [gfx942]\ntoolchain: {hip_headers: %s, device_libs: %s}\n' \
    "$library" "$library" >external/gain/op.yaml

# Triton builds only for gfx950, so that the other shards rebuild without its toolchain.
sed -i -e 's/^targets: .*/targets: [gfx950]/' -e '/8192/d' -e 's/\[fp16, bf16\]/fp16/' external/softmax/op.yaml
mkdir external/warps
printf 'import triton\nimport triton.language as tl\n\n\n@triton.jit\ndef fill(y, num_warps: tl.constexpr):\n    tl.store(y + tl.arange(0, 64 * num_warps), 1.0)\n' \
    >external/warps/kernel.py
cat >external/warps/op.yaml <<'END'
producer: triton
source: kernel.py
kernel: fill
toolchain: {lock: external/softmax/triton.lock}
targets: [gfx950]
name: "fill_w{num_warps}"
signature: {y: "*fp32:16"}
instances: [{num_warps: 8}]
END
krepro toolchain install
publish "Add an op of each producer"
cp -r $shards/{gfx942,gfx950} ../shipped

# The second commit has an import, a pin and a tuning, and nothing that a later release refuses.
git rm -rq flydsl/loose/{op.yaml,kernel.py} external/gain/{op.yaml,gain.hip} external/warps/{op.yaml,kernel.py}
for file in rocke/store/{op.yaml,rows.csv,NOTICE}; do
    iconv -f cp1252 -t utf-8 -o "$file" "$file"
done
sed -i /subprocess/d rocke/store/kernel.py
sed -i 's/n: 1024/n: [1024, 2048]/' flydsl/scale/op.yaml
pin=$(sha256sum <rocke/add/gfx950/add_t64.hsaco | cut -c1-64)
echo "pinned: [{name: add_t64, target: gfx950, sha256: '$pin', reason: to keep a pin}]" >>rocke/add/op.yaml
echo "my only copy" >flydsl/scale/gfx942/notes.txt
snakemake regen
cp external/saxpy/gfx942/saxpy_t64.hsaco "$top/vendor/axpy.co"
krepro import "$top/vendor" --op vendor --origin "a vendor" --license MIT
{
    echo name,sha256,device,microseconds
    for tile in 1 2; do
        echo "store_8_t$tile,$(sha256sum <rocke/store/gfx942/store_8_t$tile.hsaco | cut -c1-64),MI300X,$((5 - tile))"
    done
} >"$top/times.csv"
krepro tune --from "$top/times.csv"
publish "Import an object, pin another, tune and change the rest"

# On this branch the release kept objects that a cold build does not give.
git checkout -qb wrong
echo 'environment: {CCC_OVERRIDE_OPTIONS: "#+-O0"}' >>rocke/add/op.yaml
publish "Set a variable that only the compiler reads"
git checkout -q - && dvc checkout && snakemake

krepro install-shards ../installed
openssl genpkey -algorithm ed25519 -out "$top/key.pem"
openssl pkey -in "$top/key.pem" -pubout -out ../key.pub
krepro attest --key "$top/key.pem"

answer() { # the command's exit code and JSON, under the command's own words
    local code=0 json
    json=$(krepro "$@" --json) || code=$?
    printf '{"command": "%s", "code": %d, "json": %s}\n' "$*" $code "$json" >"../answers/$((++count)).json"
}
count=0
answer status
answer gate
answer descriptors --check
answer pack
answer check-shards
answer audit --remote --key ../key.pub
answer trace gfx942/scale_f32_n1024
answer trace ../installed/arch_content/hip-kernel-provider/gfx1151
answer trace 0000000000
answer rebuild gfx942/store_8_t2
answer diff HEAD~1 HEAD
answer kpack list ../shipped/gfx942/kpack/hip_kernel_provider_gfx942.kpack

rm -rf .snakemake .dvc/tmp .git/hooks .git/logs build/runs build/logs
git gc --quiet --prune=now
tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner --file "$archive" -C "$top/frozen" .
