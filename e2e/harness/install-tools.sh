#!/bin/sh
# Prints the directory that holds the Kubernetes programs which the tests run.
# Unless all of them are in KUBEBUILDER_ASSETS or on PATH, it first installs pinned versions into the user's cache.
set -eu

kubernetes=1.34.3
helm=4.2.0
kustomize=5.8.1
conda_etcd=3.4.16 # The newest that conda-forge offers.
release_etcd=3.6.5
programs='etcd kube-apiserver kube-controller-manager kube-scheduler kubectl helm kustomize'

fail() {
    echo "install-tools: $*" >&2
    exit 1
}

# locate PROGRAM
locate() (
    PATH=${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$PATH
    command -v "$1"
)

all_present() {
    for program in $programs; do
        locate "$program" >/dev/null || return 1
    done
}

# download URL CHECKSUMS_URL: leaves the verified file in the current directory.
download() {
    file=${1##*/}
    curl --fail --silent --show-error --location --retry 3 --max-time 900 --output "$file" "$1" --output sums "$2" ||
        fail "cannot download $1; install micromamba, or put these on PATH: $programs"
    expected=$(awk -v file="$file" 'NF == 1 || $2 == file || $2 == "*" file { print $1 }' sums)
    actual=$(sha256sum "$file")
    [ "${actual%% *}" = "$expected" ] || fail "$1 does not match the checksum in $2"
}

install_releases() (
    case $(uname -m) in
    x86_64) arch=amd64 ;;
    aarch64) arch=arm64 ;;
    *) fail "no releases for $(uname -m); put these on PATH: $programs" ;;
    esac
    mkdir -p "$prefix/bin" "$prefix/downloads"
    cd "$prefix/downloads"

    for program in kube-apiserver kube-controller-manager kube-scheduler kubectl kubelet; do
        url=https://dl.k8s.io/release/v$kubernetes/bin/linux/$arch/$program
        download "$url" "$url.sha256"
        install "$program" ../bin/
    done

    url=https://github.com/etcd-io/etcd/releases/download/v$release_etcd
    name=etcd-v$release_etcd-linux-$arch
    download "$url/$name.tar.gz" "$url/SHA256SUMS"
    tar -xzf "$name.tar.gz" -C ../bin --no-same-owner --strip-components=1 "$name/etcd"

    name=helm-v$helm-linux-$arch.tar.gz
    download "https://get.helm.sh/$name" "https://get.helm.sh/$name.sha256sum"
    tar -xzf "$name" -C ../bin --no-same-owner --strip-components=1 "linux-$arch/helm"

    url=https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize%2Fv$kustomize
    name=kustomize_v${kustomize}_linux_$arch.tar.gz
    download "$url/$name" "$url/checksums.txt"
    tar -xzf "$name" -C ../bin --no-same-owner kustomize

    rm -rf "$prefix/downloads"
)

install_tools() {
    if conda=$(command -v micromamba || command -v conda); then
        "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
            "kubernetes-server=$kubernetes" "kubernetes-client=$kubernetes" "kubernetes-node=$kubernetes" \
            "etcd=$conda_etcd" "kubernetes-helm=$helm" "kustomize=$kustomize"
    else
        install_releases
    fi
}

if all_present; then
    echo "${KUBEBUILDER_ASSETS:-$(dirname "$(locate kube-apiserver)")}"
    exit
fi

[ "$(uname -s)" = Linux ] || fail "kube-apiserver is released only for Linux; put these on PATH: $programs"
cache=${XDG_CACHE_HOME:-$HOME/.cache}/two-node-remediation
prefix=$cache/kubernetes-$kubernetes-helm-$helm-kustomize-$kustomize
mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9
if [ ! -e "$prefix/complete" ] || [ ! -x "$prefix/bin/kube-scheduler" ]; then
    echo "Installing Kubernetes $kubernetes, etcd, Helm and Kustomize into $prefix" >&2
    rm -rf "$prefix"
    install_tools >&2
    touch "$prefix/complete"
fi
echo "$prefix/bin"
