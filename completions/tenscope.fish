# tenscope itself says what can come next: commands, options, tensor names. Otherwise, files.
function __tenscope_complete
    set -l words (commandline -opc | string replace -r '^~/' $HOME/)
    set -l typed (commandline -ct)
    set -l offers ($words[1] --complete $words[2..] "$typed" 2>/dev/null)
    string join \n -- $offers
    if test (count $words) = 1; or not set -q offers[1]
        __fish_complete_path "$typed"
    end
end
complete -c tenscope -f -a '(__tenscope_complete)'
