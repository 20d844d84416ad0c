/* The order in which backward, and a drawing, visit the graph. */
#include "tape/node.h"

#define NOT_VISITED UINT32_MAX

static void join_walk(tgi_node *node, uint64_t walk, bool wanted) {
    node->walk = walk;
    node->cursor = NOT_VISITED;
    node->wanted = wanted;
    node->propagates = false;
}

/* Pushes a node on the depth-first stack, which runs through `next` too, unless the walk has been there. */
static tgi_node *visit(tgi_node *node, tgi_node *stack, uint64_t walk, bool leaves_wanted) {
    if (node->walk != walk)
        join_walk(node, walk, leaves_wanted && !node->op && node->requires_grad);
    if (node->cursor != NOT_VISITED)
        return stack;
    node->cursor = 0;
    node->next = stack;
    return node;
}

tgi_node *tgi_sort_graph(tg_context *context, tgi_node *root, const tg_tensor *targets, size_t target_count) {
    uint64_t walk = ++context->backward_passes;
    for (size_t i = 0; i < target_count; i++)
        join_walk(tgi_find(targets[i])->node, walk, true);
    tgi_node *sorted = NULL;
    for (tgi_node *node = visit(root, NULL, walk, !targets); node;) {
        if (node->cursor < node->input_count) {
            tgi_node *parent = node->inputs[node->cursor++].parent;
            node = parent ? visit(parent, node, walk, !targets) : node;
            continue;
        }
        for (uint32_t i = 0; i < node->input_count; i++) {
            const tgi_node *parent = node->inputs[i].parent;
            node->propagates |= parent && (parent->wanted || parent->propagates);
        }
        tgi_node *below = node->next;
        node->next = sorted;
        sorted = node;
        node = below;
    }
    return sorted;
}
