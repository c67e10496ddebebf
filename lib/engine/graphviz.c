// Writes a graph in Graphviz's language.
#include "engine/node.h"

static void write_node(const gk_tensor *node, FILE *stream) {
    fprintf(stream, "  n%zu [label=\"", node->index);
    for (const char *letter = node->name; letter && *letter; letter++) {
        if (*letter == '"' || *letter == '\\')
            fputc('\\', stream);
        fputc((unsigned char)*letter < ' ' ? ' ' : *letter, stream);
    }
    const size_t *size = node->shape.size;
    fprintf(stream, "%s%s\\n%s %zu x %zu x %zu x %zu\"%s];\n", node->name ? "\\n" : "", node->operation->name,
            type_name(node->type), size[0], size[1], size[2], size[3], node->owner != node ? ", style=dashed" : "");
    for (int slot = 0; slot < MAX_NODE_INPUTS; slot++)
        if (node->inputs[slot])
            fprintf(stream, "  n%zu -> n%zu;\n", node->inputs[slot]->index, node->index);
}

bool gk_graph_write_dot(const gk_graph *graph, FILE *stream) {
    TRY(graph);
    fputs("digraph {\n  node [shape=box];\n", stream);
    for (size_t i = 0; i < graph->nodes.count; i++)
        write_node(graph->nodes.items[i], stream);
    fputs("}\n", stream);
    return !ferror(stream);
}
