#!/bin/bash
# A Windows CPython under Wine, all inside FOLDER. Nothing is installed machine-wide.
#   windows.sh FOLDER [ARGUMENT_OF_PIP_INSTALL...]     then: FOLDER/python -m armnn demo
# FOLDER/wine runs any other program, and FOLDER/stop ends this folder's Wine processes.
# Needs an x86-64 Debian 12 with apt, dpkg-deb, micromamba and a python3 that has pip.
set -euo pipefail
mkdir -p "$1"; here=$(realpath "$1"); shift
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -v security | sed -n 1p)
version=3.11
libraries=$here/root/usr/lib/x86_64-linux-gnu
python=$here/prefix/drive_c/Python

cat > "$here/environment" <<END
export WINEPREFIX="$here/prefix" WINEDEBUG=\${WINEDEBUG:--all} LC_ALL=C.UTF-8
# No Mono, no Gecko, no crash dialogue. Wine 8's own C runtime lacks functions that NumPy 2 calls.
export WINEDLLOVERRIDES="mscoree,mshtml=;winedbg.exe,winemenubuilder.exe,explorer.exe=;ucrtbase,msvcp140,msvcp140_1,msvcp140_2,vcruntime140,vcruntime140_1,concrt140=n,b"
export WINELOADER="$here/root/usr/lib/wine/wine64" WINESERVER="$here/root/usr/lib/wine/wineserver64"
export LD_LIBRARY_PATH="$libraries" WINEPATH='C:\\Python;C:\\Python\\Scripts;C:\\Python\\Library\\bin'
unset DISPLAY PYTHONDONTWRITEBYTECODE
END
launcher() { printf '#!/bin/bash\nset -o pipefail\n. "%s/environment"\n%s\n' "$here" "$2" > "$here/$1"; chmod +x "$here/$1"; }
launcher wine 'exec "$WINELOADER" "$@"'
# Python does not start if its input or output is a Unix file or terminal.
launcher python ': | "$WINELOADER" "C:\\Python\\python.exe" "$@" 2>&1 | cat'
launcher stop 'exec "$WINESERVER" -k'

if [ ! -d "$here/root" ]; then
    # A console program needs none of Wine's sound and graphics libraries.
    mkdir -p "$here/apt"/{lists/partial,archives/partial}
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]" \
        "$mirror bookworm main" > "$here/apt/sources.list"
    apt=(apt-get -qq -o Dir::State::lists="$here/apt/lists" -o Dir::Cache="$here/apt"
        -o Dir::Etc::sourcelist="$here/apt/sources.list" -o Dir::Etc::sourceparts=-
        -o APT::Sandbox::User="$(id -un)")
    "${apt[@]}" update
    (cd "$here/apt" && "${apt[@]}" download wine64 libwine libz-mingw-w64 libunwind8)
    for package in "$here"/apt/*.deb; do dpkg-deb -x "$package" "$here/root"; done
    rm -rf "$here/apt"
fi

if [ ! -d "$python" ]; then
    # What libwine's own installation does: Wine starts only with a zlib that is marked as its own.
    zlib=$here/root/usr/x86_64-w64-mingw32/lib/zlib1.dll
    { head -c 64 "$zlib"; printf 'Wine builtin DLL'; head -c 16 /dev/zero; tail -c +97 "$zlib"; } \
        > "$libraries/wine/x86_64-windows/zlib1.dll"
    ln -sf wineserver64 "$here/root/usr/lib/wine/wineserver"  # the script there looks in /usr
    "$here/wine" wineboot --init
    "$here/wine" winecfg -v win10
    for file in "$here"/prefix/drive_c/windows/system32/*.dll; do  # 600 MB of copies
        original=$libraries/wine/x86_64-windows/${file##*/}
        if cmp -s "$original" "$file"; then ln -f "$original" "$file"; fi
    done
    micromamba create -q -y -r "$here/mamba" -p "$here/conda" --platform win-64 -c conda-forge \
        --no-rc --always-copy "python=$version" pip
    # micromamba lays pure packages out as on Linux, and Wine cannot tell lib from Lib.
    cp -a "$here/conda/lib/python$version/site-packages/." "$here/conda/Lib/site-packages"
    rm -rf "$here/conda/lib" "$here/conda/bin" "$here/mamba"
    mv "$here/conda" "$python"
fi

if [ $# -gt 0 ]; then
    # Wine's own pip would take minutes. This one judges markers as for Linux, so colorama is named.
    python3 -m pip install -q --root-user-action=ignore --no-warn-conflicts --no-compile --upgrade \
        --only-binary=:all: --python-version "$version" --platform win_amd64 \
        --target "$python/Lib/site-packages" colorama "$@" 2> >(grep -v 'is ignored' >&2)
fi
