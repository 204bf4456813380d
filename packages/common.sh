# shellcheck shell=bash disable=SC2034 # The scripts that read this in use its variables.
# What the scripts that test and lint the packages share.
packages=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(dirname "$packages")
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$root/Cargo.toml")
# Tools and clients stay here from one run to the next.
tools=${MOOTLOG_TEST_TOOLS:-${CARGO_TARGET_DIR:-$root/target}/package-tools}
mkdir -p "$tools" && tools=$(cd "$tools" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONDONTWRITEBYTECODE=1 MOOTLOG_TIMELINES=$scratch/timelines
export MAVEN_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

python_tools() {
    cmp -s "$packages/requirements-test.txt" "$tools/python/installed" && return
    python3 -m venv "$tools/python"
    "$tools/python/bin/pip" install --quiet --no-compile -r "$packages/requirements-test.txt"
    cp "$packages/requirements-test.txt" "$tools/python/installed"
}

node_tools() {
    cmp -s "$packages/node/tests/package-lock.json" "$tools/node/installed" && return
    mkdir -p "$tools/node"
    cp "$packages"/node/tests/package{,-lock}.json "$tools/node"
    npm ci --prefix "$tools/node" --silent --no-audit --no-fund
    cp "$packages/node/tests/package-lock.json" "$tools/node/installed"
}

# Installs Debian's packages for those commands that are missing. Each argument is COMMAND:PACKAGE.
system_tools() {
    local pair missing=()
    for pair in "$@"; do command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}"); done
    [ ${#missing[@]} = 0 ] && return
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo --preserve-env "$@"; fi
}

# Writes the file, from the sample that the manual gives under its name.
sample() {
    awk -v mark="<!-- package: ${1##*/} -->" '$0 == mark { found = 1; getline; next } found && /^```/ { exit } found' \
        "$root/docs/testing.md" | grep '' >"$1"
}
