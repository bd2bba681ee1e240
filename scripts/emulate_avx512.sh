#!/usr/bin/env bash
# emulate_avx512.sh PROGRAM [ARGUMENT...]: runs a program on an emulated Skylake server, which has
# AVX-512. It boots a Linux whose only files are the program and its libraries.
set -euo pipefail

root=$(readlink -f "$(dirname "$0")/..")
# shellcheck source=scripts/common.sh
. "$root/scripts/common.sh"

program=$(readlink -f "$1")
for tool in apt-get bochs xorriso cpio; do
  type -P "$tool" >/dev/null ||
    fail "there is no $tool; on Debian, install bochs bochs-term bochsbios vgabios xorriso cpio"
done

guest=$environments/guest
if [[ ! -f $guest/.installed ]]; then
  say "Unpacking a kernel, a boot loader and a shell into .env/guest"
  rm -rf "$guest"
  mkdir -p "$guest"
  kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends/ { print $2 }')
  (cd "$guest" && apt-get download -qq "$kernel" isolinux syslinux-common busybox-static)
  for package in "$guest"/*.deb; do dpkg-deb --extract "$package" "$guest" && rm "$package"; done
  touch "$guest/.installed"
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir -p disc files/{lib,lib64,proc}
cp "$program" files/program
find "$guest" -type f -path '*/bin/busybox' -exec cp {} files/ \;
ldd "$program" | awk '/=>/ { print $3 }' | xargs cp --dereference --target-directory=files/lib
cp --dereference /lib64/ld-linux-x86-64.so.2 files/lib64/
strip files/program files/lib/*
cat >files/init <<EOF
#!/busybox sh
/busybox mount -t proc proc /proc
LD_LIBRARY_PATH=/lib /program $([[ $# -eq 1 ]] || printf '%q ' "${@:2}")
echo "exit status \$?"
/busybox sleep 1
/busybox poweroff -f
EOF
chmod +x files/init
(cd files && find . | cpio --create --format=newc --quiet) >disc/initrd

cp "$guest"/boot/vmlinuz-* disc/vmlinuz
cp "$guest"/usr/lib/ISOLINUX/isolinux.bin "$guest"/usr/lib/syslinux/modules/bios/ldlinux.c32 disc/
# Only the plain form of XSAVE is left on (321 is XSAVEC), so that Linux keeps AVX under Bochs.
cat >disc/isolinux.cfg <<'EOF'
default linux
label linux
kernel vmlinuz
append initrd=initrd console=ttyS0,115200 quiet mitigations=off cryptomgr.notests noxsaves clearcpuid=321
EOF
xorriso -report_about sorry -as mkisofs -o disc.iso -b isolinux.bin -no-emul-boot \
  -boot-load-size 4 -boot-info-table disc 2>xorriso.log || fail "$(<xorriso.log)"

cat >bochsrc <<'EOF'
megs: 1024
cpu: model=corei7_skylake_x, ips=200000000
clock: sync=none
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console.log
display_library: term
speaker: enabled=0
sound: driver=dummy
log: bochs.log
EOF
# Debian's Bochs starts in its debugger, and exits with 1 when the guest powers off.
echo continue >commands
touch console.log screen.log
TERM=xterm timeout --signal=KILL 2h bochs -q -f bochsrc -rc commands </dev/null >screen.log 2>&1 &
emulator=$!
trap 'kill "$emulator" 2>/dev/null || true; rm -rf "$scratch"' EXIT
# It draws on a terminal of its own, and stands still once that is full.
until screen=$(grep -aom 1 '/dev/pts/[0-9]*' screen.log); do
  kill -0 "$emulator" || fail "Bochs did not start: $(<screen.log)"
  sleep 0.1
done
{ stty raw -echo && cat; } <"$screen" >/dev/null 2>&1 &
tail --follow --lines=+1 --pid="$emulator" console.log
grep -q '^exit status 0' console.log || fail "the program failed, or the guest did not boot"
