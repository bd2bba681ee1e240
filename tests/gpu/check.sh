#!/usr/bin/env bash
# Tests and measures Sumac on this machine's GPU. It is part of the pack that ./run gpu-pack makes.
#
# usage: check.sh [LOG_FOLDER [STEP...]]
#
# The steps are cpu, device, sanitizer, server and benchmark; by default all run. The exit status is
# 0 if they pass, 1 if one fails, and 77 if there is no GPU, in which case only the first has run.
# shellcheck disable=SC2317,SC2329 # The steps are called by name.
set -euo pipefail

pack=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
logs=${1:-$pack/logs}
steps=("${@:2}")
[[ ${#steps[@]} -gt 0 ]] || steps=(cpu device sanitizer server benchmark)
mkdir -p "$logs"

sumac() { "$pack/bin/sumac" "$@" --target "$target"; }

# gtest PROGRAM FILTER [WRAPPER...]: runs the tests in several processes.
gtest() {
  local shard shards pid pids=() status=0 folder
  # No more than there are tests: compute-sanitizer fails a process that never calls CUDA.
  shards=$("$pack/bin/$1" --gtest_list_tests --gtest_filter="$2" | grep -c '^  ')
  shards=$(printf '%s\n' "$shards" "$(nproc)" 8 | sort -n | sed -n 1p)
  folder=$(mktemp -d)
  for ((shard = 0; shard < shards; shard++)); do
    GTEST_TOTAL_SHARDS=$shards GTEST_SHARD_INDEX=$shard "${@:3}" "$pack/bin/$1" \
      --gtest_filter="$2" >"$folder/$shard" 2>&1 &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid" || status=1; done
  cat "$folder"/*
  echo "Summary: $1 ${*:3}: $(cat "$folder"/* | grep -c '^\[       OK') passed," \
    "$(cat "$folder"/* | grep -c '^\[  SKIPPED.*ms)$') skipped"
  rm -r "$folder"
  return "$status"
}

step_cpu() {
  gtest core_test '-*Long.*'
  gtest cuda_test '-*Long.*:Device*'
}

step_device() { gtest cuda_test 'Device*'; }

step_sanitizer() {
  local sanitizer
  if ! sanitizer=$(PATH=$PATH:/usr/local/cuda/bin type -P compute-sanitizer); then
    echo "Summary: skipped, because compute-sanitizer is not installed"
    return
  fi
  gtest cuda_test 'Device/*-*Long.*' \
    "$sanitizer" --error-exitcode=1 --track-stream-ordered-races=all --tool=memcheck
  gtest cuda_test 'Device/GpuAnswers.Nan*:Device/GpuAnswers.Slices*:DeviceEngine.*' \
    "$sanitizer" --error-exitcode=1 --tool=racecheck
}

# expect WHAT WANTED ACTUAL
expect() {
  echo "$1: $3"
  [[ $3 == "$2" ]] || { echo "FAILED: wanted $2" && return 1; }
}

# npy FILE ROWS COLUMNS: writes a uint8 matrix of threes.
npy() {
  printf '\x93NUMPY\x01\x00\x76\x00%-117s\n' \
    "{'descr': '|u1', 'fortran_order': False, 'shape': ($2, $3)}" >"$1"
  head -c $(($2 * $3)) /dev/zero | tr '\0' '\3' >>"$1"
}

# metric LINE_START: the value that the server exports.
metric() (
  exec 3<>"/dev/tcp/${metrics%:*}/${metrics##*:}"
  printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3
  grep -F "$1 " <&3 | grep -v '^#' | cut -d ' ' -f 2
)

step_server() {
  data=$(mktemp -d)
  npy "$data/small.npy" 10 10
  npy "$data/large.npy" 10000 10001
  coproc "$pack/bin/sumac-server" --cuda required --data-root "$data" \
    --listen 127.0.0.1:0 --metrics-listen 127.0.0.1:0
  server=$COPROC_PID
  trap 'kill "$server"; wait "$server"; rm -r "$data"' EXIT
  read -r -t 120 _ target metrics <&"${COPROC[0]}"
  target=${target#*=} metrics=${metrics#*=}
  sumac info

  expect "small, no device named" 300 "$(sumac reduce "$data/small.npy" --op sum)"
  expect sent 300 "$(sumac reduce "$data/small.npy" --op sum --device cuda)"
  expect streamed 300030000 "$(sumac reduce "$data/large.npy" --op sum --device cuda)"
  expect "the server's file" 300030000 "$(sumac reduce large.npy --remote --op sum --device cuda)"
  sumac put large "$data/large.npy" --device cuda
  expect stored 300030000 "$(sumac reduce large --stored --op sum)"
  expect "stored, sliced" 75000000 "$(sumac reduce large --stored --op sum --slice ::2,1::2)"
  expect "stored, on the CPU" 300030000 "$(sumac reduce large --stored --op sum --device cpu)"
  expect "stored, in windows" "[[300030000]]" \
    "$(sumac reduce large --stored --op sum --windows 0=10000,1=10001 --device cuda)"
  expect "bytes on the GPU" 425040100 "$(metric 'sumac_input_bytes_total{device="cuda"}')"
  expect "bytes on the CPU" 100010100 "$(metric 'sumac_input_bytes_total{device="cpu"}')"
  expect "GPU up" 1 "$(metric 'sumac_gpu_up{gpu="0"}')"
  echo "Summary: sent, streamed, file, stored, sliced and windowed inputs gave the right sums on the GPU"
}

step_benchmark() {
  "$pack/bin/gpu_benchmark" >"$logs/measurements.jsonl"
  if type -P python3 >/dev/null; then
    python3 "$pack/report.py" "$logs/measurements.jsonl"
  else
    cat "$logs/measurements.jsonl"
  fi
}

require_gpu() {
  local probe
  probe=$("$pack/bin/cuda_test" --gtest_filter='DeviceEngine.*' 2>&1) || true
  [[ $probe == *SKIPPED* ]] || return 0
  echo "No GPU, so nothing more can run: $(grep -A 1 -m 1 ': Skipped$' <<<"$probe" | tail -n 1)"
  exit $((failed ? 1 : 77))
}

echo "Sumac $(<"$pack/COMMIT") on $(nproc) cores of$(grep -m 1 '^model name' /proc/cpuinfo | cut -d : -f 2)"
failed=0 probed=0
for step in "${steps[@]}"; do
  declare -F "step_$step" >/dev/null || { echo "check.sh: there is no step '$step'" >&2 && exit 2; }
  [[ $step == cpu ]] || ((probed++)) || require_gpu
  start=$SECONDS
  # In the background, because a condition would turn off set -e within the step.
  "step_$step" >"$logs/$step.log" 2>&1 &
  if wait $!; then
    echo "=== $step passed in $((SECONDS - start)) s"
    [[ $step != benchmark ]] || cat "$logs/$step.log"
    grep -E '^(Summary|SIMD targets)' "$logs/$step.log" || true
  else
    echo "=== $step FAILED; see $logs/$step.log"
    grep -E -m 20 'FAILED|ERROR SUMMARY: [1-9]|[Ee]rror:' "$logs/$step.log" || tail "$logs/$step.log"
    failed=1
  fi
done
exit $failed
