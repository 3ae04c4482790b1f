#compdef tenscope
# tenscope itself says what can come next: commands, options, tensor names. Otherwise, files.
local -a typed offers
typed=("${(@Q)words[2,CURRENT]}")
offers=(${(f)"$($words[1] --complete "${(@)typed/#\~\//$HOME/}" 2>/dev/null)"})
compadd -a offers
if (( CURRENT == 2 || ! $#offers )); then
    _files
fi
