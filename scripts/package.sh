#!/usr/bin/env bash
# ./run package: makes an archive of the server and the command line that runs wherever it is
# unpacked, and prints its path. The wheels of the server and of the Python client go beside it.
set -euo pipefail

root=$(readlink -f "$(dirname "$0")/..")
# shellcheck source=scripts/common.sh
. "$root/scripts/common.sh"
# shellcheck source=scripts/bundle.sh
. "$root/scripts/bundle.sh"
# shellcheck source=scripts/wheels.sh
. "$root/scripts/wheels.sh"

with_wheels=true
if [[ ${1:-} == --no-wheels ]]; then
  with_wheels=false
  shift
fi
[[ $# -le 1 && ${1:-} != -* ]] || fail "package takes at most a folder, but got '$*'; see ./run --help"
programs=(bin/sumac-server bin/sumac)
build release "${programs[@]}" >&2

version=$("$root/build/bin/sumac" --version)
name=sumac-${version##* }-linux-$(uname -m)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
bundle "$stage/$name" "${programs[@]}"
(cd "$root" && find proto -name '*.proto' -exec cp --parents -t "$stage/$name" {} +)

file=$(realpath -m "${1:-$root/dist}")/$name.tar.gz
archive "$stage/$name" "$file"
if $with_wheels; then wheels "$stage/$name" "${version##* }" "${file%/*}" >&2; fi
echo "$file"
