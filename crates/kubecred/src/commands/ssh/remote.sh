# shellcheck shell=sh disable=SC2154
# The remote side of `kubecred ssh`. sh reads this from its stdin, after a line that sets `name` and
# `marker`. Calls to the functions below follow while the connection lasts.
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

# Names the variable for the token file $1. Fails for any other file, so the name is safe in eval.
choose_variable() {
    case $1 in
        token) variable=kubecred_token_ ;;
        token- | token-*[!0-9]*) return 1 ;;
        token-*) variable=kubecred_token_${1#token-} ;;
        *) return 1 ;;
    esac
}

# Records the quoted token $2 of the token file $1, for copy_tokens.
set_token() { choose_variable "$1" && eval "$variable=\$2"; }

# Gives each kubeconfig user the recorded token of its tokenFile, and keeps all other lines.
newline='
'
copy_tokens() {
    [ -s "$folder/kubeconfig" ] || return 0
    previous=''
    {
        while IFS= read -r line || [ -n "$line" ]; do
            case $line in *' tokenFile: '* | *'"tokenFile": "'*) replace_previous_line ;; esac
            write "$previous" || exit
            previous=$line$newline
        done
        write "$previous" || exit
    } <"$folder/kubeconfig" >"$folder/.draft" || exit
    mv -f "$folder/.draft" "$folder/kubeconfig" || exit
}
replace_previous_line() {
    file=${line#*: }
    file=${file#\"}
    choose_variable "${file%%\"*}" || return 0
    eval "kubecred_quoted=\${$variable-}"
    [ -n "$kubecred_quoted" ] || return 0
    case $previous in
        *' token: '*) previous="${previous%%:*}: $kubecred_quoted$newline" ;;
        *'"token": '*) previous="${previous%%:*}: $kubecred_quoted,$newline" ;;
    esac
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
