#!/usr/bin/env bash
# ./run fuzz: runs libFuzzer on each file format in turn. Corpora, and any input that fails, stay in
# build-fuzz/corpus.
set -euo pipefail

root=$(readlink -f "$(dirname "$0")/..")
# shellcheck source=scripts/common.sh
. "$root/scripts/common.sh"

seconds=600
formats=()
for argument; do
  if [[ $argument =~ ^[1-9][0-9]*$ ]]; then
    seconds=$argument
  elif [[ $argument =~ ^(npy|npz|safetensors|index|netcdf3|zarr|codec|state)$ ]]; then
    formats+=("$argument")
  else
    fail "'$argument' is neither a number of seconds nor a format; see ./run --help"
  fi
done
[[ ${#formats[@]} -gt 0 ]] || formats=(npy npz safetensors index netcdf3 zarr codec state)

ensure_environment python
corpus=$root/build-fuzz/corpus
"$environments/python/bin/python" "$root/tests/fuzz/write_seeds.py" "$corpus"
for format in "${formats[@]}"; do
  fuzzer=sumac_file_fuzzer
  [[ $format != state && $format != codec ]] || fuzzer=sumac_${format}_fuzzer
  build fuzz "$fuzzer"
  say "Fuzzing $format for $seconds s"
  # No input of a few KiB has a reason to allocate 64 MiB.
  SUMAC_FUZZ_FORMAT=$format SUMAC_FUZZ_ROOT=$corpus/root "$root/build-fuzz/bin/$fuzzer" \
    -max_total_time="$seconds" -malloc_limit_mb=64 -timeout=60 -print_funcs=0 -print_final_stats=1 \
    -artifact_prefix="$corpus/$format-" "$corpus/$format"
done
