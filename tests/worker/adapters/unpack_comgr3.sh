#!/usr/bin/env bash
# Unpack comgr 3 from Debian testing into FOLDER, with its LLVM and its C library.
# The machine's own packages and apt's settings stay as they are.
set -euo pipefail
folder=${1:?usage: unpack_comgr3.sh FOLDER}
[ -d "$folder" ] && exit 0

work=$(mktemp -d)
trap 'rm -rf "$work" "$folder.partial"' EXIT
chmod 755 "$work"  # apt downloads as another user
mkdir -p "$work/lists/partial" "$work/archives/partial" "$work/no-sources"
touch "$work/status"

# shellcheck disable=SC2016  # apt expands it
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
keys=/usr/share/keyrings/debian-archive-keyring.gpg
echo "deb [signed-by=$keys] ${mirror:?run apt-get update first} testing main" >"$work/sources.list"
apt=(
    apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/no-sources"
    -o "Dir::State::Lists=$work/lists" -o "Dir::State::Status=$work/status" -o "Dir::Cache=$work"
)
"${apt[@]}" update
"${apt[@]}" install --yes --download-only --no-install-recommends libamd-comgr3
mkdir -p "$folder.partial"
for package in "$work"/archives/*.deb; do
    dpkg-deb --extract "$package" "$folder.partial"
done
mv "$folder.partial" "$folder"
