#!/usr/bin/env bash
# Freeze what a release stores and prints: freeze.sh ARCHIVE.tar.gz
# Run it with that release's krepro, snakemake and dvc first on PATH. An archive is never made twice.
set -euo pipefail
archive=$(realpath "$1")
examples=$(dirname "$(krepro cmake dir)")/examples
top=$(mktemp -d)
trap 'rm -rf "$top"' EXIT
export KREPRO_CACHE_DIR=$top/cache DVC_NO_ANALYTICS=1
export GIT_{AUTHOR,COMMITTER}_NAME="krepro tests" GIT_{AUTHOR,COMMITTER}_EMAIL=tests@krepro.invalid

mkdir -p "$top"/frozen/{answers,shipped} "$top/vendor"
krepro init "$top/frozen/workspace"
cd "$top/frozen/workspace"
cp -r "$examples/external" .
sed -i 's/n: \[1024, 2048\]/n: 1024/' flydsl/scale/op.yaml

# A table, a notice, a data file, and rows that are as loose as the release let them be.
mkdir rocke/store
cat >rocke/store/kernel.py <<'END'
from dataclasses import dataclass
from pathlib import Path

from krepro.authoring.llvm import LlvmKernel


@dataclass(frozen=True)
class Spec:
    n: int
    twice: int = 0


def supports(spec, arch):
    return spec.n != 16


def build(spec: Spec, arch: str) -> LlvmKernel:
    value = spec.n * (1 + spec.twice) + sum(Path(__file__).with_name("bias.bin").read_bytes())
    body = f"store i32 {value}, ptr addrspace(1) %p\nret void"
    return LlvmKernel(f"define amdgpu_kernel void @store(ptr addrspace(1) %p) {{\n{body}\n}}", "store")
END
printf '\1\2\r\n\3' >rocke/store/bias.bin
printf 'n,twice,note\n8,true,a word for a number\n#9,false,left out\n16.000,false,\n' >rocke/store/rows.csv
echo "Free for any use." >rocke/store/NOTICE
cat >rocke/store/op.yaml <<'END'
producer: rocke
source: kernel.py
builder: build
targets: [gfx942]
name: "store_{n}"
instances: [{table: rows.csv}]
notice: NOTICE
END
echo 'instances: [{FLAVOUR: plain}]' >>external/fill/op.yaml
snakemake
cp -r build/install/lib/hipdnn_plugins/engines/arch_content/hip-kernel-provider/gfx942 ../shipped
snakemake publish
git add -A && git commit -qm "Add an op of each producer"

cp external/saxpy/gfx942/saxpy_t64.hsaco "$top/vendor/axpy.co"
krepro import "$top/vendor" --op vendor --origin "a vendor" --license MIT
sed -i '$d' external/fill/op.yaml
sed -i 's/n: 1024/n: [1024, 2048]/' flydsl/scale/op.yaml
sed -i 's/y\[index\] += a/y[index] -= a/' external/saxpy/saxpy.hip
printf 'n,twice,note\n8,1,\n12,0,"new, and small"\n' >rocke/store/rows.csv
pin=$(sha256sum <rocke/add/gfx950/add_t64.hsaco | cut -c1-64)
echo "pinned: [{name: add_t64, target: gfx950, sha256: '$pin', reason: to keep a pin}]" >>rocke/add/op.yaml
snakemake
snakemake publish
git add -A && git commit -qm "Import an object, pin another and change the rest"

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
answer trace ../shipped/gfx942
answer trace 0000000000
answer rebuild gfx942/store_12
answer diff HEAD~1 HEAD
answer kpack list ../shipped/gfx942/kpack/hip_kernel_provider_gfx942.kpack

rm -rf .snakemake .dvc/tmp .git/hooks .git/logs build/runs
git gc --quiet --prune=now
tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner --file "$archive" -C "$top/frozen" .
