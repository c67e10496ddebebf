# Compiles a codebook into C: its lookup tables, and straight-line code that finds its cheapest codeword.
# usage: awk -v name=iq2_xs -f compile.awk iq2_xs.txt
#
# A codeword's cost is a sum with one term for each digit, so the cheapest is a shortest path through the trie of all
# codewords. Equal subtrees and equal subexpressions are emitted once, which leaves about one operation a codeword.

/^#/ { next }
$1 == "levels" {
    radix = NF - 1
    for (i = 2; i <= NF; i++)
        levels = levels (i > 2 ? ", " : "") $i
    largest = $NF
    next
}
{
    for (i = 1; i <= NF; i++)
        words[count++] = $i
}

function digit(word, position) { return substr(words[word], position + 1, 1) + 0 }

function emit(expression) {
    if (!(expression in variable)) {
        variable[expression] = "t" variables++
        printf "    const vint %s = %s;\n", variable[expression], expression
    }
    return variable[expression]
}

function least(a, b) { return a == "" ? b : emit("vi_min(" a ", " b ")") }

# The least cost of digits 0 to `position` among words `first` to `end` - 1, which agree in their later digits.
# Index order sorts by the last digit first, so each branch is a run of words.
function cheapest(first, end, position,    stop, rest, rests, rest_count, heads, i, best) {
    for (; first < end; first = stop) {
        for (stop = first; stop < end && digit(stop, position) == digit(first, position);)
            stop++
        rest = position ? cheapest(first, stop, position - 1) : "nothing"
        if (!(rest in heads))
            rests[++rest_count] = rest
        heads[rest] = least(heads[rest], "costs[" (position * radix + digit(first, position)) "]")
    }
    for (i = 1; i <= rest_count; i++)
        best = least(best, position ? emit(heads[rests[i]] " + " rests[i]) : heads[rests[i]])
    return best
}

END {
    digits = length(words[0])
    printf "// Generated from %s.txt.\n#include \"quants/block.h\"\n\n", name
    printf "static const int32_t %s_digits[] = {\n", name
    for (word = 0; word < count; word++) {
        hex = ""
        pattern[word] = 0
        for (position = digits - 1; position >= 0; position--) {
            hex = hex digit(word, position)
            pattern[word] = pattern[word] * radix + digit(word, position)
        }
        printf "    0x%s,\n", hex
    }
    printf "};\n\nstatic const int32_t %s_indices[%d] = {\n", name, radix ^ digits
    for (word = 0; word < count; word++)
        printf "    [%d] = %d,\n", pattern[word], word
    printf "};\n\nstatic vint %s_cheapest(const vint *costs) {\n", name
    result = cheapest(0, count, digits - 1)
    printf "    return %s;\n}\n\n", result
    printf "static const Codebook %s_codebook = {%d, %d, {%s}, %d, %s_digits, %s_indices, %s_cheapest};\n", name, digits,
        radix, levels, largest, name, name, name
}
