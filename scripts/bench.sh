#!/usr/bin/env bash
# ./run bench: builds and runs one benchmark with its flags, or all of them one after another.
set -euo pipefail

root=$(readlink -f "$(dirname "$0")/..")
# shellcheck source=scripts/common.sh
. "$root/scripts/common.sh"

# script ENVIRONMENT PATH ARGUMENT...
script() {
  ensure_environment "$1"
  "$environments/$1/bin/python" "$root/tests/bench/$2" "${@:3}"
}

bench() {
  say "Benchmark: $1"
  case $1 in
    jobs)
      build release sumac-server sumac bare_decoder >&2
      script jobs jobs.py "${@:2}"
      ;;
    kernels)
      build release kernel_worker >&2
      script peers kernels/run.py --worker "$root/build/test-bin/kernel_worker" "${@:2}"
      ;;
    service)
      build release sumac_service_benchmark >&2
      script python service/run.py "${@:2}"
      ;;
    python)
      build release sumac-server >&2
      script python python_client.py "${@:2}"
      ;;
    scheduling)
      build release scheduling_bench >&2
      "$root/build/test-bin/scheduling_bench" "${@:2}"
      ;;
    *) fail "there is no benchmark '$1'; name jobs, kernels, service, python or scheduling" ;;
  esac
}

if [[ $# -gt 0 ]]; then
  bench "$@"
else
  bench jobs
  bench kernels
  bench kernels --scaling
  bench service
  bench python
  bench scheduling
fi
