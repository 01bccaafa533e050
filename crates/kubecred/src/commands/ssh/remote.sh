# shellcheck shell=sh disable=SC2154
# The remote side of `kubecred ssh`. sh reads this from its stdin, after a line that sets `name` and
# `marker`. Calls to put, copy_token, alive and report follow while the connection lasts.
set +avx
umask 077

# Start-up files may have printed a banner, so a report has a line of its own and a marker.
report() { printf '\n%s %s\n' "$marker" "$1"; }

# A token must not become another program's argument, so only a built-in command may write it.
case $(command -v printf) in
    printf) write() { printf %s "$1"; } ;;
    *) write() { print -rn -- "$1"; } ;;
esac
put() { { write "$2" >"$folder/.draft" && mv -f "$folder/.draft" "$folder/$1"; } || exit; }
alive() { { true >"$folder/.alive"; } 2>/dev/null || exit; }

# Gives the kubeconfig user whose tokenFile is $1 the quoted token $2, and keeps all other lines.
newline='
'
copy_token() {
    [ -s "$folder/kubeconfig" ] || return 0
    text='' previous=''
    while IFS= read -r line || [ -n "$line" ]; do
        case $line in
            *' tokenFile: '"$1" | *'"tokenFile": "'"$1"'"'*)
                case $previous in
                    *' token: '*) previous="${previous%%:*}: $2$newline" ;;
                    *'"token": '*) previous="${previous%%:*}: $2,$newline" ;;
                esac
                ;;
        esac
        text=$text$previous
        previous=$line$newline
    done <"$folder/kubeconfig"
    put kubeconfig "$text$previous"
}

folder=
for parent in "${XDG_RUNTIME_DIR-}" "${TMPDIR-}" /tmp; do
    case $parent in /*) ;; *) continue ;; esac
    mkdir -m 700 "${parent%/}/$name" 2>/dev/null || continue
    # Some file systems ignore modes.
    case $(ls -ld "${parent%/}/$name") in
        drwx--[-Sl]---*)
            folder=${parent%/}/$name
            break
            ;;
        *) rmdir "${parent%/}/$name" ;;
    esac
done
if [ -z "$folder" ]; then
    echo "cannot make a private folder in XDG_RUNTIME_DIR, TMPDIR or /tmp" >&2
    exit 1
fi

# sshd may take hours to notice a lost connection, so a minute with no call to alive ends the export.
(
    silent_seconds=0
    while sleep 5 && [ -d "$folder" ]; do
        silent_seconds=$((silent_seconds + 5))
        if rm "$folder/.alive"; then silent_seconds=0; fi
        if [ "$silent_seconds" -ge 60 ] || ! kill -0 $$; then rm -rf "$folder"; fi
    done
) </dev/null >/dev/null 2>&1 &

trap 'rm -rf "$folder"; report removed' EXIT
trap 'exit 1' HUP INT PIPE TERM
report "created $folder"
