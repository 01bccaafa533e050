# shellcheck shell=sh disable=SC2016
# The second session of `kubecred ssh`: runs the file .command, or a login shell if that is empty.
# The user's start-up files may set KUBECONFIG, so the shell sets it again after it has read them.
folder=${0%/*}
user_command=$(cat "$folder/.command") || exit 255
export KUBECRED_EXPORT_DIR="$folder"

set_variables='export KUBECONFIG="$KUBECRED_EXPORT_DIR/kubeconfig" &&
    export KUBE_CONFIG_PATH="$KUBECONFIG" KUBE_CONFIG_PATHS= || exit 255'
eval "$set_variables"

shell=${SHELL:-sh}
case ${shell##*/} in
    csh | tcsh)
        set_variables='setenv KUBECONFIG "$KUBECRED_EXPORT_DIR/kubeconfig"
            setenv KUBE_CONFIG_PATH "$KUBECONFIG"
            unsetenv KUBE_CONFIG_PATHS'
        ;;
    sh | ash | dash | bash | ksh* | mksh | zsh | fish) ;;
    # The syntax of any other shell is unknown, so sh runs the command.
    *) if [ -n "$user_command" ]; then shell='sh'; fi ;;
esac

if [ -n "$user_command" ]; then
    exec "$shell" -c "$set_variables
$user_command"
fi

# Writes a start-up file that runs $2, and then sets the variables.
write_start_up() { printf '%s\n' "$2" "$set_variables" >"$folder/$1" || exit 255; }

case ${shell##*/} in
    bash)
        write_start_up .bashrc 'unset BASH_ENV
            if [ -r /etc/profile ]; then . /etc/profile; fi
            if [ -r ~/.bash_profile ]; then . ~/.bash_profile
            elif [ -r ~/.bash_login ]; then . ~/.bash_login
            elif [ -r ~/.profile ]; then . ~/.profile; fi'
        BASH_ENV='$KUBECRED_EXPORT_DIR/.bashrc' exec "$shell" --rcfile "$folder/.bashrc"
        ;;
    zsh)
        # zsh finds each start-up file through ZDOTDIR, which the user's files may change.
        export KUBECRED_ZDOTDIR="${ZDOTDIR:-$HOME}"
        for file in .zshenv .zprofile .zshrc .zlogin; do
            next='KUBECRED_ZDOTDIR=${ZDOTDIR:-$HOME} ZDOTDIR=$KUBECRED_EXPORT_DIR'
            if [ "$file" = .zlogin ]; then next='unset KUBECRED_ZDOTDIR'; fi
            write_start_up "$file" "ZDOTDIR=\$KUBECRED_ZDOTDIR
                if [ -r \"\$ZDOTDIR/$file\" ]; then . \"\$ZDOTDIR/$file\"; fi
                $next"
        done
        ZDOTDIR=$folder exec "$shell" -l
        ;;
    csh | tcsh)
        # These shells find their start-up file only through HOME.
        write_start_up .cshrc 'setenv HOME "$KUBECRED_USER_HOME"
            set home = "$HOME"
            unsetenv KUBECRED_USER_HOME
            if (-r /etc/csh.login) source /etc/csh.login
            if ($?tcsh && -r ~/.tcshrc) then
                source ~/.tcshrc
            else if (-r ~/.cshrc) then
                source ~/.cshrc
            endif
            if (-r ~/.login) source ~/.login'
        export KUBECRED_USER_HOME="$HOME"
        HOME=$folder exec "$shell"
        ;;
    fish) exec "$shell" -l -C "$set_variables" ;;
    sh | ash | dash | ksh* | mksh)
        write_start_up .shrc 'unset ENV
            if [ -r /etc/profile ]; then . /etc/profile; fi
            if [ -r ~/.profile ]; then . ~/.profile; fi
            if [ -r "${ENV:-$HOME/.kshrc}" ]; then . "${ENV:-$HOME/.kshrc}"; fi'
        ENV='$KUBECRED_EXPORT_DIR/.shrc' exec "$shell"
        ;;
    *) exec "$shell" -l ;;
esac
