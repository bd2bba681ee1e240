# shellcheck shell=bash
# Makes a folder of built programs that runs on any machine. Source it after common.sh, and call it
# after `build release`.

: "${root:?}" "${environments:?}"

# Prints the shared libraries that the programs load from our environments. The C library is the
# other machine's own.
shared_libraries() {
  local library
  ldd "$@" | sed -n 's/.* => \(.*\) (0x.*/\1/p' | sort -u | while read -r library; do
    [[ $(readlink -f "$library") != "$environments"/* ]] || echo "$library"
  done
}

# Prints the real path of every header and library that went into the programs.
ingredients() (
  cd "$root/build" || exit
  mapfile -t inputs < <(ninja -t inputs --no-shell-escape "$@")
  {
    printf '%s\n' "${inputs[@]}" | grep -E '\.a$'
    ninja -t deps "${inputs[@]}" | sed -n 's/^    //p'
    shared_libraries "$@"
  } | sort -u | xargs -d '\n' realpath -m
)

# package_field RECORD NAME: reads conda's record of an installed package.
package_field() { sed -n "s/^ *\"$2\": \"\(.*\)\",\?$/\1/p" "$1" | head -n 1; }

# copy_licence RECORD FOLDER: gives a package a folder in FOLDER, and a line in its index.
copy_licence() {
  local name licence unpacked source
  name=$(package_field "$1" name)
  licence=$(package_field "$1" license)
  unpacked=$(package_field "$1" extracted_package_dir)
  for source in "$unpacked"/{info,share}/licenses; do
    [[ ! -d $source ]] || cp -RLT "$source" "$2/$name"
  done
  [[ -d $2/$name ]] ||
    fail "the licence of $name is gone from conda's cache; delete ${1%/conda-meta/*} and try again"
  # GCC's libraries bring only their exception to the GPL. The linker has its text.
  if [[ $licence == GPL-3.0* ]]; then
    unpacked=$(package_field "${1%/*}"/ld_impl_linux-64-*.json extracted_package_dir)
    cp "$unpacked/info/licenses/COPYING3" "$2/$name"
  fi
  echo "$name $(package_field "$1" version): $licence" >>"$2/INDEX"
}

# copy_toolkit_licence RUNTIME FOLDER: for a CUDA toolkit that conda did not install.
copy_toolkit_licence() {
  local toolkit=${1%/lib*/*} text
  toolkit=${toolkit%/targets/*}
  for text in "$toolkit"/{EULA.txt,LICENSE,*/nvidia_cuda_runtime-*/licenses/License.txt}; do
    [[ -f $text ]] || continue
    install -D -m 644 -t "$2/cuda-cudart" "$text"
    echo "cuda-cudart: NVIDIA's end user licence" >>"$2/INDEX"
    return
  done
  fail "$toolkit has no licence for $1; use ./run install-cuda, or SUMAC_CMAKE_ARGS=-DSUMAC_CUDA=OFF"
}

# copy_civetweb_licence FOLDER: prometheus-cpp has this server inside it, and its licence only at the
# top of a header.
copy_civetweb_licence() {
  local header=$environments/build/include/prometheus/civetweb.h version
  version=$(sed -n 's/^#define CIVETWEB_VERSION "\(.*\)"/\1/p' "$header")
  mkdir -p "$1/civetweb"
  sed -E '\|\*/|Q; s|^.\* ?||' "$header" >"$1/civetweb/LICENSE"
  echo "civetweb $version: MIT" >>"$1/INDEX"
}

# copy_licences FOLDER PROGRAM...: of shared, static and header-only libraries alike.
copy_licences() {
  local folder=$1 files prefix record runtime
  files=$(ingredients "${@:2}")
  mkdir -p "$folder"
  for prefix in "$environments"/{build,cuda}; do
    [[ -d $prefix ]] || continue
    # The compiler's own headers are covered by its libraries' licences.
    while read -r record; do
      copy_licence "$record" "$folder"
    done < <(
      sed -n "s|^$prefix/\(.*\)|\"\1\"|p" <<<"$files" | grep -v x86_64-conda-linux-gnu/ |
        grep -rlFf - --include="*.json" "$prefix/conda-meta" | sort
    )
  done
  [[ ! -d $folder/prometheus-cpp ]] || copy_civetweb_licence "$folder"
  runtime=$(grep -m 1 '/libcudart_static\.a$' <<<"$files") || return 0
  [[ $runtime == "$environments"/* ]] || copy_toolkit_licence "$runtime" "$folder"
}

# bundle FOLDER PROGRAM...: fills FOLDER's bin, lib and licenses. Programs are relative to build/.
bundle() {
  local folder=$1 programs=("${@:2}") program
  mkdir -p "$folder/bin" "$folder/lib"
  cp "${programs[@]/#/$root/build/}" "$folder/bin"
  shared_libraries "$folder"/bin/* | xargs -d '\n' cp -L -t "$folder/lib"
  "${CC%gcc}strip" "$folder"/bin/* "$folder"/lib/*
  for program in "$folder"/bin/*; do
    echo "file(RPATH_SET FILE \"$program\" NEW_RPATH \"\$ORIGIN/../lib\")"
  done >"$folder/rpath.cmake"
  cmake -P "$folder/rpath.cmake" >/dev/null
  rm "$folder/rpath.cmake"
  copy_licences "$folder/licenses" "${programs[@]}"
}

# archive FOLDER FILE: whoever unpacks it may read all of it, whatever the owner and umask here.
archive() {
  mkdir -p "$(dirname "$2")"
  tar -C "${1%/*}" --sort=name --owner=0 --group=0 --numeric-owner --mode=go=rX -czf "$2.new" "${1##*/}"
  mv "$2.new" "$2"
  say "Made ${2#"$root/"}, $(du -m "$2" | cut -f 1) MiB"
}
