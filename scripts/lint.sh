#!/usr/bin/env bash
# ./run lint: runs each linter on the files of its kind, and fails at the end if any did.
set -euo pipefail

root=$(readlink -f "$(dirname "$0")/..")
# shellcheck source=scripts/common.sh
. "$root/scripts/common.sh"

fix=false
files=()
for argument; do
  case $argument in
    --fix) fix=true ;;
    -*) fail "lint has no option '$argument'; see ./run --help" ;;
    *)
      [[ -e $argument ]] || fail "there is no file '$argument'"
      files+=("$(realpath --relative-to="$root" "$argument")")
      ;;
  esac
done

cd "$root"
ensure_environment lint
tools=$environments/lint/bin

# A folder stands for its files, and no argument for the checkout.
listing=$(git ls-files --cached --others --exclude-standard -- "${files[@]}")
cpp=() python=() typed=() shell=() proto=()
while IFS= read -r file; do
  [[ -f $file ]] || continue
  case $file in
    *.cc | *.h | *.cu | *.cuh) cpp+=("$file") ;;
    tests/*.py) python+=("$file") ;;
    *.py) python+=("$file") typed+=("$file") ;;
    *.sh | run | .ci/run) shell+=("$file") ;;
    proto/*.proto) proto+=("--path=$file") ;;
  esac
done <<<"$listing"

failed=()
# check LIST TOOL ARGUMENT...: runs the tool on the files in the array called LIST, if there are any.
check() {
  local -n list=$1
  [[ ${#list[@]} -gt 0 ]] || return 0
  say "${*:2}"
  "$tools/$2" "${@:3}" "${list[@]}" || failed+=("${*:2}")
}

if $fix; then
  check cpp clang-format -i
  check python ruff check --fix-only --quiet
  check python ruff format --quiet
  check proto buf format --write
fi
check cpp clang-format --dry-run --Werror
check python ruff check --quiet
check python ruff format --check --quiet
if [[ ${#typed[@]} -gt 0 ]]; then
  # mypy reads the generated stubs, and the types of the packages that the tests run with.
  ensure_environment python
  "$environments/python/bin/python" client/python/generate_stubs.py
  check typed mypy --strict --python-executable "$environments/python/bin/python"
fi
check shell shellcheck --external-sources
check proto buf lint
check proto buf format --diff --exit-code
if [[ ${#cpp[@]} -gt 0 ]]; then
  configure release
  mapfile -t generated < <(outputs_matching '.*\.pb\.h')
  build release "${generated[@]}"
  check cpp python scripts/clang_tidy.py --tools "$tools"
fi

[[ ${#failed[@]} -eq 0 ]] || fail "these found faults:$(printf '\n  %s' "${failed[@]}")"
