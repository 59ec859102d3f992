# shellcheck shell=bash
# Sourced by the with-* scripts: where tools are cached, and the ways to install one.

cache_dir=${XDG_CACHE_HOME:-$HOME/.cache}/varve

say() { printf '%s\n' "$*" >&2; }
die() { say "error: $*"; exit 1; }
have() { command -v "$1" >/dev/null 2>&1; }

# conda_install NAME SPEC FILE: makes $cache_dir/NAME from conda-forge's SPEC, unless it holds FILE already.
# Fails if there is no conda client, or if the installation does.
conda_install() {
    local prefix=$cache_dir/$1 spec=$2 file=$3 client
    [[ -e $prefix/$file ]] && return
    for client in micromamba mamba conda; do
        have "$client" || continue
        say "Installing $spec from conda-forge into $prefix"
        mkdir -p "$cache_dir"
        rm -rf "$prefix"
        if "$client" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$spec" >&2 &&
            [[ -e $prefix/$file ]]; then
            return
        fi
        # Half an installation must not pass for a whole one next time.
        rm -rf "$prefix"
    done
    return 1
}

# apt_install PACKAGE...: fails unless this is root on a system with apt. Nothing here calls sudo.
apt_install() {
    [[ $(id -u) == 0 ]] && have apt-get || return 1
    say "Installing $* with apt-get"
    apt-get update -qq >&2 && DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$@" >&2
}

# install_once DIRECTORY FUNCTION: FUNCTION fills a draft, so that half an installation never passes for a whole one.
install_once() {
    local directory=$1 draft
    [[ -d $directory ]] && return
    say "Installing $directory"
    mkdir -p "$cache_dir"
    draft=$(mktemp -d "$directory.XXXXXX")
    # Another run may have finished first.
    if "$2" "$draft" >&2 && [[ ! -d $directory ]]; then
        mv "$draft" "$directory"
    fi
    rm -rf "$draft"
    [[ -d $directory ]] || die "could not install $directory."
}

# npm_install DIRECTORY PACKAGE
npm_install() { npm install --prefix "$1" --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel error "$2"; }
