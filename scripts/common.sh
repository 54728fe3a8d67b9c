# shellcheck shell=bash
# What the scripts share. Sourcing this moves to the root of the checkout.

set -euo pipefail
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."

say() { printf '%s\n' "$*" >&2; }

die() {
  say "$@"
  exit 1
}

# Runs a command, and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || die "$output"$'\n'"Failed: $*"
}

# Prints the packages in the given groups of packages.txt, one a line.
packages_in() {
  local group packages
  while read -r group packages; do
    if [[ " $* " == *" $group "* ]]; then tr -s ' ' '\n' <<<"$packages"; fi
  done <scripts/packages.txt
}

is_installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

# Installs what is missing from the given groups of packages.txt.
install_packages() {
  if [[ -n ${STOKER_SKIP_INSTALL:-} ]]; then return; fi
  local package wanted missing=() as_root=()
  mapfile -t wanted < <(packages_in "$@")
  if ! command -v apt-get >/dev/null; then
    die "This system has no apt-get. Install its equivalents of these Debian 12 packages:
  ${wanted[*]}
Then run this again with STOKER_SKIP_INSTALL=1."
  fi
  for package in "${wanted[@]}"; do
    is_installed "$package" || missing+=("$package")
  done
  if ((${#missing[@]} == 0)); then return; fi

  local by_hand="Have an administrator run
  apt-get update && apt-get install --no-install-recommends ${missing[*]}
and run this again. If you have them from elsewhere, set STOKER_SKIP_INSTALL=1."
  say "Installing ${missing[*]}"
  if ((EUID != 0)); then
    as_root=(sudo)
    if ! command -v sudo >/dev/null || ! sudo true; then
      die "Installing packages needs root or sudo. $by_hand"
    fi
  fi
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq
    -o DPkg::Lock::Timeout=300 -o Acquire::Retries=3 -o Dpkg::Use-Pty=0)
  # One broken source fails the update, though the others may have all we need.
  "${apt[@]}" update >&2 || say "apt-get update failed; trying the lists at hand."
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" </dev/null >&2 ||
    die "The packages could not be installed. $by_hand"
}

# Takes Apache Arrow's headers and libraries from its pyarrow wheel. One copy serves
# all checkouts, and cmake/arrow.cmake looks for it there.
install_arrow() {
  local version=25.0.0 folder partial
  folder=${XDG_CACHE_HOME:-$HOME/.cache}/stoker/pyarrow-$version
  if [[ -n ${STOKER_SKIP_INSTALL:-} || -d $folder ]]; then return; fi
  python3 -m pip --version >/dev/null 2>&1 || install_packages arrow
  say "Installing Apache Arrow $version in $folder"
  mkdir -p "${folder%/*}"
  partial=$(mktemp --directory "$folder.XXXXXX")
  if ! PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
    --only-binary :all: --target "$partial" pyarrow==$version >&2; then
    rm -rf "$partial"
    die "Apache Arrow could not be installed. If you have it from elsewhere, or can do without
Parquet and object storage, set STOKER_SKIP_INSTALL=1."
  fi
  chmod a+rx "$partial"
  # Another script may have been quicker.
  mv --no-target-directory "$partial" "$folder" 2>/dev/null || rm -rf "$partial"
}

# Installs MinIO, the S3 server that tests run, which Debian lacks. Without
# micromamba those tests are skipped, unless STOKER_REQUIRE_MINIO is set.
install_minio() {
  local folder partial
  folder=${XDG_CACHE_HOME:-$HOME/.cache}/stoker/minio
  if [[ -n ${STOKER_SKIP_INSTALL:-}${STOKER_MINIO:-} || -x $folder/minio ]]; then return; fi
  if command -v micromamba >/dev/null; then
    say "Installing MinIO in $folder"
    mkdir -p "$folder"
    partial=$(mktemp --directory "$folder/XXXXXX")
    # The program is static, so it is all that is kept.
    if micromamba create --yes --quiet --prefix "$partial/env" --override-channels \
      --channel conda-forge minio-server >&2 && cp --dereference "$partial/env/bin/minio" "$partial"; then
      mv "$partial/minio" "$folder/minio"
    fi
    rm -rf "$partial"
  fi
  if [[ -x $folder/minio ]]; then return; fi
  local remedy="Install micromamba, or name a minio program in STOKER_MINIO."
  [[ -z ${STOKER_REQUIRE_MINIO:-} ]] || die "MinIO could not be installed. $remedy"
  say "The tests of S3 are skipped, since there is no MinIO. $remedy"
}

# How many compilers to run at once: one a core, as far as each gets 1.5 GB.
job_count() {
  local cores by_memory
  cores=$(nproc)
  by_memory=$(awk '/^MemTotal:/ { print int($2 / 1500000) }' /proc/meminfo)
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((by_memory < 1 ? 1 : by_memory < cores ? by_memory : cores))}"
}

# build PRESET [TARGET...] configures and builds in build/PRESET.
build() {
  local preset=$1
  shift
  quietly cmake --preset "$preset"
  cmake --build --preset "$preset" --parallel "$(job_count)" --target "${@:-all}"
}
