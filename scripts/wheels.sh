# shellcheck shell=bash
# Makes the wheels of the client and of the server. Source it after common.sh.

: "${root:?}" "${environments:?}"

# wheels BUNDLE VERSION FOLDER: BUNDLE is what `bundle` has filled, and is used up.
wheels() {
  ensure_environment wheels
  local python=$environments/wheels/bin/python top=$1.wheel version=$2
  local about=$top/sumac_server-$version.dist-info
  mkdir -p "$about"
  mv "$1" "$top/sumac_server"
  cp "$root/deploy/wheel/sumac_server/__init__.py" "$top/sumac_server"
  cat >"$about/METADATA" <<EOF
Metadata-Version: 2.1
Name: sumac-server
Version: $version
Summary: The server and the command line of Sumac, which reduces tensors along any axes
Requires-Python: >=3.11
EOF
  # The tag names the oldest glibc, which is that of the toolchain's sysroot.
  cat >"$about/WHEEL" <<EOF
Wheel-Version: 1.0
Generator: sumac
Root-Is-Purelib: false
Tag: py3-none-manylinux_2_28_$(uname -m)
EOF
  cat >"$about/entry_points.txt" <<EOF
[console_scripts]
sumac = sumac_server:command_line
sumac-server = sumac_server:server
EOF
  chmod -R go=rX "$top"
  "$python" -m wheel pack --dest-dir "$3" "$top"
  (cd "$root" && "$python" -m hatchling build --target wheel --directory "$3")
}
