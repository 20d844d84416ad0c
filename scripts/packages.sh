# Sourced by the scripts that need system packages.

BUILD_PACKAGES="gcc libc6-dev make cmake pkg-config libsleef-dev libjansson-dev zlib1g-dev libpng-dev libjpeg-dev"

# Installs those of the named Debian packages that are missing. Elsewhere it only names them.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "This system has no apt-get. If the build fails, install its equivalents of: $*"
        return
    fi
    missing=
    for package; do
        dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    echo "Installing missing packages:$missing"
    sudo=
    [ "$(id -u)" = 0 ] || sudo=sudo
    $sudo apt-get -qq update
    # shellcheck disable=SC2086
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends $missing
}
