# tenscope itself says what can come next: commands, options, tensor names. Otherwise, files.
_tenscope() {
    local words=() word i rest=$COMP_LINE
    # Bash cuts ollama:qwen3:8b at each colon. The line shows which words were one.
    for ((i = 0; i <= COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if ((i > 1)) && [[ $rest == [![:space:]]* && ($word == :* || ${words[*]: -1} == *:) ]]; then
            words[${#words[@]} - 1]+=$word
        elif ((i)); then
            words+=("$word")
        fi
        rest=${rest#*"$word"}
    done
    # It replaces only what follows the last colon.
    local kept=${words[*]: -1}
    kept=${kept%"${COMP_WORDS[COMP_CWORD]##*:}"}
    [[ $COMP_WORDBREAKS == *:* && ${COMP_WORDS[COMP_CWORD]} != ?*:* ]] || kept=
    for i in "${!words[@]}"; do
        word=${words[i]#[\"\']}
        word=${word%[\"\']}
        word=${word//\\ / }
        words[i]=${word/#\~\//$HOME/}
    done
    COMPREPLY=()
    while IFS= read -r word; do
        printf -v word %q "${word#"$kept"}" # a tensor's name is a stranger's text
        COMPREPLY+=("$word")
    done < <("${COMP_WORDS[0]}" --complete "${words[@]}" 2>/dev/null)
    if ((COMP_CWORD == 1)) && [[ ${words[0]} != -* ]]; then
        compopt -o filenames 2>/dev/null
        mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "${words[0]}")
    fi
}
complete -o default -F _tenscope tenscope
