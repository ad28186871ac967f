# shellcheck shell=bash
# Installing Debian and Ubuntu packages. Sourced by ./run and .ci/run.

is_installed() {
    [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

# Installs those of the named packages that are missing, and says which.
install_missing() {
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu; assuming that these are installed: $*" >&2
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0

    ((EUID == 0)) || as_root=(sudo)
    echo "Installing ${missing[*]}${as_root[*]:+ (with sudo)}" >&2
    # Asked once, so that a refusal does not cost a second round of passwords.
    if ! "${as_root[@]}" true; then
        echo "error: packages are missing; as root, run:" \
            "apt-get update; apt-get install ${missing[*]}" >&2
        return 1
    fi
    # One broken source should not stop packages that the others provide.
    "${as_root[@]}" apt-get update -qq >&2 || true
    if ! "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null; then
        echo "error: apt could not install the packages; check the network and apt's sources," \
            "which on Ubuntu must include universe, and run this again" >&2
        return 1
    fi
}
