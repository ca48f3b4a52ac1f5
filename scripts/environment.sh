# Sourced by the other scripts. Makes the project's environment and sets $root and $venv.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

# What Qt needs from the system, on X11, on Wayland or with no display, and a font to draw with.
qt_packages=(
  libegl1 libgl1 libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon0 libxkbcommon-x11-0
  libx11-xcb1 libxcb-cursor0 libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-randr0
  libxcb-render-util0 libxcb-shape0 libxcb-shm0 libxcb-sync1 libxcb-xfixes0 libxcb-xkb1
  libwayland-client0 libwayland-cursor0 fonts-inter
)

# What simulates and synthesises the built-in layers.
hardware_packages=(verilator g++ yosys)
# The tests run stitching scripts in a real Tcl.
test_packages=(tcl)

missing_packages() {
  local known package
  # Newer releases renamed some libraries with a t64 suffix.
  known=$(dpkg-query -W -f '<${Package} ${db:Status-Status}>' "$@" "${@/%/t64}" 2>/dev/null || true)
  for package in "$@"; do
    [[ $known == *"<$package installed>"* || $known == *"<${package}t64 installed>"* ]] ||
      echo "$package"
  done
}

# Asks only before the environment is made, so that a "no" is not met at every start.
may_use_sudo() {
  local answer
  command -v sudo >/dev/null || return 1
  if [ ! -t 0 ]; then
    sudo -n true 2>/dev/null
  else
    [ ! -e "$venv/bin/stitchboard" ] &&
      read -r -p "Install the system packages $* with sudo? [Y/n] " answer &&
      [[ $answer == "" || $answer == [Yy]* ]] && sudo -v
  fi
}

# What cannot be installed is named and left: much of Stitchboard works without it.
install_system_packages() {
  command -v apt-get >/dev/null && command -v dpkg-query >/dev/null || return 0
  local missing package apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  missing=$(missing_packages "$@" | xargs)
  [ -n "$missing" ] || return 0
  if [ "$(id -u)" -eq 0 ] || { may_use_sudo "$missing" && apt=(sudo "${apt[@]}"); }; then
    echo "Installing system packages: $missing" >&2
    "${apt[@]}" update >&2 || true
    apt+=(install -y --no-install-recommends)
    # One package that this release lacks must not keep the others out.
    "${apt[@]}" $missing >&2 || for package in $missing; do "${apt[@]}" "$package" >&2 || true; done
    missing=$(missing_packages "$@" | xargs)
    [ -n "$missing" ] || return 0
  fi
  echo "Some system packages are missing. To install them, run this as root:" >&2
  echo "  apt-get update && apt-get install -y $missing" >&2
}

find_python() {
  local name
  for name in python3 python3.13 python3.12 python3.11; do
    if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$name"
      return
    fi
  done
  return 1
}

make_venv() {
  local python
  find_python >/dev/null || install_system_packages python3 python3-venv
  python=$(find_python) || { echo "Stitchboard needs Python 3.11 or newer." >&2; exit 1; }
  "$python" -c 'import ensurepip' 2>/dev/null || install_system_packages "$python-venv"
  "$python" -c 'import ensurepip' 2>/dev/null ||
    { echo "$python cannot make a virtual environment without its venv package." >&2; exit 1; }
  "$python" -m venv --clear "$venv" >&2
}

install_python_packages() {
  local extra=$1 stamp wanted
  wanted="$root $(cat "$root/requirements.lock" "$root/pyproject.toml" | cksum)"
  for stamp in "$venv/ready-dev" "$venv/ready-$extra"; do
    # An upgrade of the system can take away the Python that the environment links to.
    [ ! -x "$venv/bin/python" ] || [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ] || return 0
  done
  echo "Setting up $venv. This takes a minute or two, once." >&2
  "$venv/bin/pip" --version >/dev/null 2>&1 || make_venv
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
    --constraint "$root/requirements.lock" --editable "$root${extra:+[$extra]}" >&2
  echo "$wanted" > "$venv/ready-$extra"
}

# pip compiles the dependencies but not an editable install, and where PYTHONDONTWRITEBYTECODE is
# set, every start would compile that anew.
compile_sources() {
  local stamp=$venv/compiled folders=("$root"/{app,views,passes,model,resources,.pkg/stitchboard})
  [ ! -e "$stamp" ] || [ -n "$(find "${folders[@]}" -name '*.py' -newer "$stamp")" ] || return 0
  { touch "$stamp" && "$venv/bin/python" -m compileall -q "${folders[@]}" >&2; } || true
}

# With "dev", it installs the test tools too. Progress goes to standard error, so that a
# command's own output can be piped.
prepare() {
  local extra=${1:-}
  install_system_packages "${qt_packages[@]}" "${hardware_packages[@]}" ${extra:+"${test_packages[@]}"}
  install_python_packages "$extra"
  compile_sources
}
