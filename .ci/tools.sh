# shellcheck shell=bash
# What the jobs share. Each `need_` function does nothing if its work is done.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
export FANGATE=${FANGATE:-$PWD/target/debug/fangate}
export PATH=$PWD/target/venv/bin:$PWD/tests/web/node_modules/.bin:$PATH
export PYTHONDONTWRITEBYTECODE=1

# need_commands COMMAND:PACKAGE...
need_commands() {
    local pair missing=() as_root=()
    for pair; do
        command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_python() {
    need_commands python3:python3-venv
    [[ -x target/venv/bin/pip ]] || python3 -m venv target/venv
    target/venv/bin/pip install --quiet --disable-pip-version-check \
        -r protocol/python/requirements.txt -r .ci/requirements.txt
}

need_node() {
    need_commands node:nodejs npm:npm
    [[ tests/web/node_modules/.package-lock.json -nt tests/web/package-lock.json ]] ||
        npm ci --prefix tests/web --silent --no-audit --no-fund
}

# run_tests ARGUMENT...: `cargo test --locked`, which fails unless each test program runs a test.
# By itself Cargo takes a filter that matches nothing for a success, so each call has one filter.
run_tests() {
    local log status=0
    log=$(mktemp)
    cargo test --locked "$@" | tee "$log" || status=$?
    if ((status == 0)) && { ! grep -q '^test result: ok' "$log" || grep -q '^test result: ok\. 0 passed' "$log"; }; then
        echo "No test matches: cargo test $*" >&2
        status=1
    fi
    rm "$log"
    return "$status"
}

# need_conda FOLDER PACKAGE: installs a package from conda-forge in target/FOLDER.
need_conda() {
    [[ ! -d target/$1/conda-meta ]] || return 0
    command -v micromamba >/dev/null || { echo "install micromamba, which gets $2" >&2 && exit 1; }
    micromamba create --yes --quiet -p "$PWD/target/$1" -c conda-forge "$2"
}

# Node 22, the first whose WebSocket needs no flag, in target/node-22, and the newest in target/node-newest.
need_later_nodes() {
    need_conda node-22 nodejs=22
    need_conda node-newest nodejs
}

need_browsers() {
    need_commands chromium:chromium firefox-esr:firefox-esr
}

# The .NET 9 SDK and Mono.
need_dotnet() {
    need_commands mono:mono-devel
    if [[ $(dotnet --version 2>/dev/null) != 9.* ]]; then
        need_conda dotnet dotnet-sdk=9
        export DOTNET_ROOT=$PWD/target/dotnet/lib/dotnet
        PATH=$DOTNET_ROOT:$PATH
    fi
    export DOTNET_NOLOGO=1 DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1
}

dotnet_build() {
    dotnet build --configuration Release --verbosity quiet --disable-build-servers "$@"
}
