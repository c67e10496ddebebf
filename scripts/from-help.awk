# Turns a tool's --help, which is printed from its option tables, into a man page or a completion script.
# usage: awk -v form=man|bash|zsh -v tool=NAME -v version=V -v words='OPERAND...' -f from-help.awk HELP...
# A tool with commands gives one help after another.

function roff(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    return "\\&" text
}

# Sets names[1..name_count], value and help.
function read_option(line,    gap) {
    line = substr(line, 3)
    gap = index(line, "  ")
    help = substr(line, gap)
    sub(/^ +/, "", help)
    name_count = split(substr(line, 1, gap - 1), names, ", ")
    value = names[name_count]
    if (sub(/^[^ ]+ /, "", value))
        sub(/ .*/, "", names[name_count])
    else
        value = ""
}

function man_line(line,    i, joined) {
    if (line ~ /^usage: /) {
        if (!sections++)
            print ".TH " toupper(tool) " 1 \"\" \"ggufkit " version "\"\n.SH NAME\n" tool " \\- part of ggufkit, a toolkit for GGUF models"
        print ".fi\n.SH SYNOPSIS\n.B " roff(substr(line, 8)) "\n.SH DESCRIPTION"
        had_options = 0
    } else if (line ~ /^  -/) {
        read_option(line)
        for (i = 1; i <= name_count; i++)
            joined = joined (i > 1 ? ", " : "") names[i]
        print (had_options++ ? "" : ".fi\n.SH OPTIONS\n") ".TP\n\\fB" roff(joined) "\\fR \\fI" roff(value) "\\fR\n" roff(help)
    } else if (line == "examples:") {
        print ".SH EXAMPLES\n.nf"
    } else if (line != "") {
        # Lists and tables keep their layout.
        print (after_blank ? ".PP\n" (had_options || line ~ /^ / ? ".nf\n" : "") : "") roff(line)
    }
    after_blank = line == ""
}

function zsh_spec(name,    text, label) {
    text = help
    gsub(/\[|\]|:/, "\\\\&", text)
    gsub(/'/, "'\\''", text)
    label = value
    gsub(/:/, "\\:", label)
    return " \\\n    '*" name "[" text "]" (value == "" ? "" : ":" label ":" (value ~ /^TYPE/ ? "(" words ")" : "_files")) "'"
}

form == "man" { man_line($0) }

form != "man" && /^  -/ {
    read_option($0)
    for (i = 1; i <= name_count; i++)
        if (!seen[names[i]]++)
            all = all (form == "zsh" ? zsh_spec(names[i]) : " " names[i])
}

END {
    if (form == "zsh") {
        print "#compdef " tool "\n_arguments" all " \\\n    '*:operand:{_files; compadd -- " words "}'"
    } else if (form == "bash") {
        name = "_ggufkit_" tool
        gsub(/-/, "_", name)
        print name "() {\n    local words='" words "'\n    [[ $2 == -* ]] && words='" substr(all, 2) "'"
        print "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\"; [[ $2 == -* ]] || compgen -f -- \"$2\")\n}"
        print "complete -o filenames -F " name " " tool
    }
}
