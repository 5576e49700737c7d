#!/bin/sh
# Sets up the kit of a sealift bundle, then runs `sealift install`. Needs neither root nor a network.
# bundle-id: @ID@
set -eu

bundle_id=@ID@
kit_id=@KIT_ID@
machine=@MACHINE@
kit_end_offset=@KIT_ENDS@ # The kit ends before this byte, so extracting it does not read the images.
baseline_bundles=@BUILDS_ON@ # The earlier bundles that contain the kit files that this one omits.
kit_checksums=@KIT_FILES@
flag_options=@FLAG_OPTIONS@ # The options of `sealift install` that take no value.

disk_space_hint="Free 2 GB there, or choose another directory with --dir."

# Prints the message $1 and the hint $2, and exits.
exit_with_error() {
    printf 'install.sh: %s\n  Fix: %s\n' "$1" "$2" >&2
    exit 1
}

print_help() {
    cat <<'HELP'
Usage: sh install.sh [BUNDLE] [OPTIONS]

Unpacks the bundle's Python and Pulumi into --dir, then runs `sealift install`.
BUNDLE is the file from which this script was extracted, or any of its parts. By default, the
script searches its own directory. On a terminal, it prompts for missing settings. Without one,
pass at least --yes, --context and --registry.

Options:
@OPTIONS_HELP@
HELP
}

# Succeeds if $1 is the bundle from which this script was extracted, or its first part.
is_matching_bundle() {
    [ -f "$1" ] && head -c 1024 "$1" | grep -q "bundle-id: $bundle_id"
}

# Succeeds if the argument $1 is an option whose value is the next argument.
expects_value() {
    case " $flag_options " in *" $1 "*) return 1 ;; esac
    case $1 in
    -*=*) return 1 ;;
    -*) return 0 ;;
    *) return 1 ;;
    esac
}

# Prints the path of the first part of the bundle $1, or $1 if it is not split.
get_first_part() {
    case $1 in
    *.[0-9][0-9][0-9]) echo "${1%.*}.001" ;;
    *) if [ -f "$1" ] || [ ! -f "$1.001" ]; then echo "$1"; else echo "$1.001"; fi ;;
    esac
}

compute_checksum() {
    output=$(sha256sum <"$1")
    echo "${output%% *}"
}

list_missing_kit_files() {
    echo "$kit_checksums" | while read -r checksum name; do
        [ -f "$cache_directory/$checksum/$name" ] || echo "$name"
    done
}

# Caches each kit file with the expected checksum that the first $2 bytes of the bundle $1 contain.
extract_kit_files() {
    rm -rf "$temporary_directory" && mkdir "$temporary_directory"
    # tar fails because its input is truncated on purpose, so only its log shows a full disk.
    case $1 in
    *.001) cat "${1%.001}".[0-9][0-9][0-9] ;;
    *) cat "$1" ;;
    esac 2>/dev/null | head -c "$2" | tar -xf - -C "$temporary_directory" kit 2>"$temporary_directory/log" || true
    if grep -q -e 'No space' -e 'uota exceeded' -e 'rote only' "$temporary_directory/log"; then
        exit_with_error "the disk is full at $project_directory" "$disk_space_hint"
    fi
    echo "$kit_checksums" | while read -r checksum name; do
        extracted_file=$temporary_directory/kit/$name
        if [ -f "$extracted_file" ] && [ "$(compute_checksum "$extracted_file")" = "$checksum" ]; then
            mkdir -p "$cache_directory/$checksum" && mv -f "$extracted_file" "$cache_directory/$checksum/$name"
        fi
    done
}

# Caches every kit file, from the bundle or, if that is incremental, from other bundles in its directory.
collect_kit_files() {
    extract_kit_files "$bundle" "$kit_end_offset"
    for candidate in "$bundle_directory"/*.tar "$bundle_directory"/*.001; do
        if [ -n "$baseline_bundles" ] && [ -n "$(list_missing_kit_files)" ] && [ -f "$candidate" ]; then
            extract_kit_files "$candidate" 1000000000 # Its kit's end is unknown, but no kit reaches 1 GB.
        fi
    done
    [ -n "$(list_missing_kit_files)" ] || return 0

    bundle_name=${bundle##*/}
    checksums_file=${bundle_name%.001}.sha256
    if [ -f "$bundle_directory/$checksums_file" ] &&
        ! (cd "$bundle_directory" && tr -d '\r' <"$checksums_file" | sha256sum -c - >&2); then
        exit_with_error "the files marked FAILED above are missing, swapped or corrupt" \
            "Transfer those files from the connected host again."
    elif [ -n "$baseline_bundles" ]; then
        exit_with_error "$bundle is incremental, and omits kit files that $project_directory does not have" \
            "Copy $baseline_bundles into $bundle_directory."
    fi
    exit_with_error "$bundle is corrupt: cannot read $(list_missing_kit_files | head -n 1) from it" \
        "Transfer the bundle from the connected host again."
}

unpack_archives() {
    echo "$kit_checksums" | while read -r checksum name; do
        case $name in
        cpython-* | pulumi-v*) tar -xzof "$cache_directory/$checksum/$name" -C "$kit_directory" ;;
        pulumi-resource-*)
            plugin_name=${name#pulumi-}
            plugin_directory=$project_directory/.sealift/pulumi/plugins/${plugin_name%-linux-*}
            mkdir -p "$plugin_directory" && tar -xzof "$cache_directory/$checksum/$name" -C "$plugin_directory"
            ;;
        esac || exit_with_error "cannot unpack $name into $kit_directory" "$disk_space_hint"
    done
}

create_virtualenv() {
    "$kit_directory/python/bin/python3" -I -m venv --without-pip "$kit_directory/venv" ||
        exit_with_error "the kit's Python does not run on this host" \
            "Use a host with glibc, and a directory (--dir) that is not mounted noexec."
    set -- # Collects the paths of the wheels. The words of $kit_checksums alternate between checksum and name.
    for word in $kit_checksums; do
        case $word in
        *.whl) set -- "$@" "$cache_directory/$checksum/$word" ;;
        *) checksum=$word ;;
        esac
        case $word in pip-*.whl) pip_package=$cache_directory/$checksum/$word/pip ;; esac
    done
    PIP_CONFIG_FILE=/dev/null "$kit_directory/venv/bin/python" -I "$pip_package" --isolated \
        --disable-pip-version-check install --quiet --no-index --no-deps --no-compile --no-cache-dir \
        --no-warn-script-location --root-user-action=ignore "$@" ||
        exit_with_error "cannot install the kit's wheels" \
            "Fix the errors that pip reports above. The wheels need glibc 2.28 or later."
    # pip's launcher puts the interpreter's path in double quotes, where the shell expands special characters.
    "$kit_directory/venv/bin/python" -I -c '
import os, shlex, sys
sys.stdout.buffer.write(os.fsencode(f"#!/bin/sh\nexec {shlex.quote(sys.executable)} -I -m sealift \"$@\"\n"))
' >"$kit_directory/venv/bin/sealift"
}

# `sealift install` applies the same default.
project_directory=${SEALIFT_DIR:-${HOME:-.}/sealift-project}
if [ -d .sealift ]; then project_directory=.; fi

# Removes BUNDLE from the arguments, and keeps the others for `sealift install`.
bundle=
previous_argument=
for argument in "$@"; do
    shift
    case $previous_argument,$argument in
    --dir,*) project_directory=$argument ;;
    *,--dir=*) project_directory=${argument#--dir=} ;;
    *,-h | *,--help)
        print_help
        exit
        ;;
    *,-*) ;;
    *)
        if ! expects_value "$previous_argument"; then
            bundle=$(get_first_part "$argument")
            continue
        fi
        ;;
    esac
    set -- "$@" "$argument"
    previous_argument=$argument
done

if [ -z "$bundle" ]; then
    script_directory=$(dirname "$0")
    for candidate in "$script_directory"/*; do
        case $candidate in
        *.sh | *.partial) ;;
        *) if is_matching_bundle "$candidate"; then bundle=$candidate; fi ;;
        esac
    done
    [ -n "$bundle" ] ||
        exit_with_error "found no matching bundle in $script_directory" "Pass its path: sh install.sh PATH/TO/BUNDLE"
fi
[ -f "$bundle" ] ||
    exit_with_error "$bundle is missing" "Check the path, or transfer the file from the connected host again."
is_matching_bundle "$bundle" ||
    exit_with_error "the script was not extracted from $bundle, or that file is swapped or corrupt" \
        "Extract that bundle's own script: tar -xf $bundle install.sh"
bundle_directory=$(dirname "$bundle")

host_platform="$(uname -s) $(uname -m)"
[ "$host_platform" = "Linux $machine" ] ||
    exit_with_error "the kit is for Linux $machine, and this host is $host_platform" \
        "Create the bundle with the --kit-platform of this host."

mkdir -p "$project_directory/.sealift/files" ||
    exit_with_error "cannot write to $project_directory" "Choose another directory with --dir."
project_directory=$(CDPATH='' cd "$project_directory" && pwd -P)
case $project_directory in
*:*)
    exit_with_error "the directory $project_directory contains a colon, which PATH cannot represent" \
        "Choose another directory with --dir."
    ;;
esac
echo '*' >"$project_directory/.sealift/.gitignore"
cache_directory=$project_directory/.sealift/files
kit_directory=$project_directory/.sealift/kits/$kit_id
temporary_directory=$project_directory/.sealift/unpacking.$$
trap 'rm -rf "$temporary_directory"' EXIT
trap 'exit 130' HUP INT TERM

if [ ! -f "$kit_directory/complete" ]; then
    echo "Setting up Python and Pulumi in $project_directory" >&2
    collect_kit_files
    rm -rf "$temporary_directory" "$kit_directory"
    mkdir -p "$kit_directory"
    unpack_archives
    create_virtualenv
    touch "$kit_directory/complete"
fi
exec "$kit_directory/venv/bin/python" -I -m sealift install "$bundle" "$@" --dir "$project_directory"
