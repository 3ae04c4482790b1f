# tenscope itself says what can come next: commands, options, tensor names. Otherwise, files.
_tenscope() {
    local words=("${COMP_WORDS[@]:1:COMP_CWORD}") word i
    for i in "${!words[@]}"; do
        word=${words[i]#[\"\']}
        word=${word%[\"\']}
        word=${word//\\ / }
        words[i]=${word/#\~\//$HOME/}
    done
    COMPREPLY=()
    while IFS= read -r word; do
        printf -v word %q "$word" # a tensor's name is a stranger's text
        COMPREPLY+=("$word")
    done < <("${COMP_WORDS[0]}" --complete "${words[@]}" 2>/dev/null)
    if ((COMP_CWORD == 1)) && [[ ${words[0]} != -* ]]; then
        compopt -o filenames 2>/dev/null
        mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "${words[0]}")
    fi
}
complete -o default -F _tenscope tenscope
