#!/bin/bash
# An aarch64 Python under qemu-user, all inside FOLDER. Nothing is installed machine-wide.
#   arm.sh FOLDER [ARGUMENT_OF_PIP_INSTALL...]     then: FOLDER/venv/bin/python -m armnn demo
# VENV=NAME makes or fills another environment than venv. With BYTECODE=no, none is compiled for it.
# QEMU_CPU=cortex-a53|cortex-a72|cortex-a76|neoverse-n1|max chooses the CPU, for children too.
# Needs an x86-64 Debian with apt, dpkg-deb and a python3 that has pip.
set -euo pipefail
mkdir -p "$1"; here=$(realpath "$1"); shift
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -v security | sed -n 1p)
suite=trixie version=3.13 venv=$here/${VENV:-venv}

unpack() {  # ARCHITECTURE ROOT PACKAGE...: with their dependencies, through a private apt state
    local state=$here/apt/$1 architecture=$1 root=$2; shift 2
    mkdir -p "$state"/{lists/partial,archives/partial} "$root"; : > "$state/status"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]" \
        "$mirror $suite main" > "$state/sources.list"
    local apt=(apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture"
        -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state"
        -o Dir::Etc::sourcelist="$state/sources.list" -o Dir::Etc::sourceparts=-
        -o APT::Sandbox::User="$(id -un)")
    "${apt[@]}" update
    "${apt[@]}" install -y --download-only --no-install-recommends "$@"
    for package in "$state"/archives/*.deb; do dpkg-deb -x "$package" "$root"; done
}

if [ ! -x "$here/qemu-aarch64" ]; then
    # Unpacked, not installed: qemu-user-static's installation would register with binfmt_misc.
    unpack amd64 "$here/host" qemu-user "python$version"
    unpack arm64 "$here/root" "python$version" libstdc++6
    ln -sfn usr/lib "$here/root/lib"
    mv "$here/host/usr/bin/qemu-aarch64" "$here/"
    rm -rf "$here/apt" "$here"/host/usr/bin/qemu-*
fi

# A virtual environment by hand. Its `python` is a script, since the kernel cannot start an Arm
# program; -0 makes that script sys.executable, so that children go through it too.
site=$venv/lib/python$version/site-packages
mkdir -p "$venv/bin" "$site"
printf 'home = %s\ninclude-system-site-packages = false\n' "$here/root/usr/bin" > "$venv/pyvenv.cfg"
cat > "$venv/bin/python" <<END
#!/bin/sh
export QEMU_CPU=\${QEMU_CPU:-cortex-a72}
export QEMU_TB_SIZE=1024  # in MiB; an engine outgrows the default, and is translated again and again
ulimit -c 0
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE  # they would name an x86 CPU
exec "$here/qemu-aarch64" -L "$here/root" -0 "\$0" "$here/root/usr/bin/python$version" "\$@"
END
chmod +x "$venv/bin/python"

if [ $# -gt 0 ]; then
    platforms=(--platform manylinux2014_aarch64)
    for minor in $(seq 17 41); do platforms+=(--platform "manylinux_2_${minor}_aarch64"); done
    python3 -m pip install -q --root-user-action=ignore --no-warn-conflicts --no-compile --only-binary=:all: --upgrade \
        --python-version "$version" "${platforms[@]}" --target "$site" "$@" \
        2> >(grep -v "is ignored" >&2)
fi

# Bytecode, by the same Python for x86. Without it a first import outlasts the probe's 30 seconds.
compiled=("$site")
[ "${BYTECODE:-yes}" = yes ] || compiled=()
libraries=$here/host/usr/lib/x86_64-linux-gnu
"$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$here/host/usr/bin/python$version" \
    -m compileall -qq -x '/tests/|/sympy/' "$here/root/usr/lib/python$version" "${compiled[@]}" || true
