#!/usr/bin/env bash
# ./run test: builds one preset, then runs its C++ tests and the Python tests of its programs.
set -euo pipefail

root=$(readlink -f "$(dirname "$0")/..")
# shellcheck source=scripts/common.sh
. "$root/scripts/common.sh"

preset=release
long=false
emulated=false
only=
while [[ $# -gt 0 ]]; do
  case $1 in
    --asan | --tsan) preset=${1#--} ;;
    --long) long=true ;;
    --avx512) emulated=true ;;
    --only)
      [[ -n ${2:-} ]] || fail "--only needs a regular expression"
      only=$2
      shift
      ;;
    *) fail "test has no option '$1'; see ./run --help" ;;
  esac
  shift
done

cd "$root"
if $emulated; then
  [[ $preset == release && $long == false && -z $only ]] || fail "--avx512 takes no other option"
  build release core_test
  # Bochs 2.7 drops the lowest bit of a uint64 over 2^63 before it rounds that to a double.
  exec scripts/emulate_avx512.sh build/test-bin/core_test --gtest_color=no \
    '--gtest_filter=*AnswersTest.*:-*SkipTheStates*/uint64'
fi
build "$preset"
folder=$(build_folder "$preset")

ctest=(ctest --preset "$preset")
pytest=("$environments/python/bin/python" -m pytest --numprocesses=2 --dist=loadfile)
# The other folders test pages, charts, packages and scripts, in which a sanitizer finds nothing new.
[[ $preset != asan ]] || pytest+=(tests/python)
if $long; then
  # The presets leave the long tests out, and so does pytest.ini.
  ctest=(ctest --test-dir "$folder" --output-on-failure --no-tests=error)
  pytest+=(-m "")
fi

status=0
"${ctest[@]}" --parallel "$(nproc)" ${only:+--tests-regex "$only"} || status=$?
if [[ $preset != tsan && -z $only ]]; then
  ensure_environment python
  SUMAC_TEST_BIN=$folder/bin "${pytest[@]}" || status=$?
fi
exit "$status"
