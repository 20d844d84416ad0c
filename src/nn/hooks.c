#include "nn/hooks.h"

#include <string.h>

/* A list in the sequence of adding. A hook that is removed while it runs stays linked until it has returned. */
typedef struct tgi_layer_hook {
    struct tgi_layer_hook *next;
    tg_layer_hook function; /* NULL once it is removed. */
    void *user;
    uint64_t serial; /* The hooks that the layer was given before it. */
    bool running;
} hook;

static const char *const point_names[] = {[TG_BEFORE_FORWARD] = "before", [TG_AFTER_FORWARD] = "after"};

static bool check_arguments(const tg_layer *layer, const char *caller, tg_hook_point point, tg_layer_hook function) {
    if (!layer)
        return false;
    if ((unsigned)point > TG_AFTER_FORWARD)
        tg_fail(layer->context, TG_ERROR_ARGUMENT, "%s: %d is neither TG_BEFORE_FORWARD nor TG_AFTER_FORWARD", caller,
                (int)point);
    else if (strcmp(layer->type, TGI_GRAPH_PART) == 0)
        tg_fail(layer->context, TG_ERROR_ARGUMENT,
                "%s: a part of a graph only holds tensors, and never runs; make the value an output", caller);
    else if (!function)
        tg_fail(layer->context, TG_ERROR_ARGUMENT, "%s: the hook is NULL", caller);
    else
        return true;
    return false;
}

/* The pointer that leads to a hook of the list, or for NULL the one at its end. */
static hook **link_to(hook **list, const hook *target) {
    while (*list != target)
        list = &(*list)->next;
    return list;
}

static void drop(hook **list, hook *dropped) {
    *link_to(list, dropped) = dropped->next;
    tg_free(dropped);
}

tg_status tg_layer_add_hook(tg_layer *layer, tg_hook_point point, tg_layer_hook function, void *user) {
    bool accepted =
        check_arguments(layer, "layer_add_hook", point, function) && tg_error_status(layer->context) == TG_OK;
    hook *added = accepted ? tg_allocate(layer->context, 1, sizeof *added) : NULL;
    if (added) {
        *added = (hook){.function = function, .user = user, .serial = layer->hooks_added++};
        *link_to(&layer->hooks[point], NULL) = added;
        tg_invalidate_steps(layer->context);
    }
    return tgi_object_status(tg_layer_context(layer));
}

tg_status tg_layer_remove_hook(tg_layer *layer, tg_hook_point point, tg_layer_hook function, void *user) {
    if (!check_arguments(layer, "layer_remove_hook", point, function))
        return tgi_object_status(tg_layer_context(layer));
    hook *found = layer->hooks[point];
    while (found && (found->function != function || found->user != user))
        found = found->next;
    if (!found)
        return tg_fail(layer->context, TG_ERROR_ARGUMENT, "layer_remove_hook: %s has no such hook %s its forward",
                       layer->type, point_names[point]);
    found->function = NULL;
    if (!found->running)
        drop(&layer->hooks[point], found);
    tg_invalidate_steps(layer->context);
    return tg_error_status(layer->context);
}

__attribute__((noinline)) /* Its buffer would be in each frame of hooks that run layers. */
static void
name_hook_in_error(const tg_layer *layer, tg_hook_point point) {
    tgi_error error = tgi_take_error(layer->context);
    tg_fail(layer->context, error.status, "%s (in a hook %s %s)", error.message, point_names[point], layer->type);
}

static void call(tg_layer *layer, tg_hook_point point, hook *called, tg_tensor *tensors, size_t count) {
    tg_scope scope = tg_scope_begin(layer->context);
    called->running = true;
    if (tg_error_status(layer->context) == TG_OK)
        called->function(called->user, layer, tensors, count);
    called->running = false;
    bool are_inputs = point == TG_BEFORE_FORWARD;
    for (size_t i = 0; i < count; i++) {
        if (are_inputs ? tgi_is_input_of(layer, tensors[i], i) : tgi_is_live_in(layer, tensors[i])) {
            tg_keep(tensors[i]);
            continue;
        }
        tg_fail(layer->context, TG_ERROR_HANDLE, "forward: %s %zu is no longer a live tensor of the layer's context",
                are_inputs ? "input" : "output", i);
        tensors[i] = tg_poison(layer->context);
    }
    tg_scope_end(scope);
    for (size_t i = 0; i < count; i++)
        if (!tgi_is_input_of(layer, tensors[i], i))
            tg_fail(layer->context, TG_ERROR_STATE,
                    "forward: a scope was left open, and %s %zu went with it; call tg_keep and tg_scope_end",
                    are_inputs ? "input" : "output", i);
    if (tg_error_status(layer->context) != TG_OK)
        name_hook_in_error(layer, point);
}

void tgi_run_layer_hooks(tg_layer *layer, tg_hook_point point, tg_tensor *tensors, size_t count) {
    uint64_t first_new = layer->hooks_added;
    hook *at = layer->hooks[point];
    while (at && at->serial < first_new && tg_error_status(layer->context) == TG_OK) {
        if (!at->running)
            call(layer, point, at, tensors, count);
        hook *next = at->next;
        if (!at->function && !at->running)
            drop(&layer->hooks[point], at);
        at = next;
    }
}

void tgi_free_layer_hooks(tg_layer *layer) {
    for (int point = TG_BEFORE_FORWARD; point <= TG_AFTER_FORWARD; point++)
        while (layer->hooks[point])
            drop(&layer->hooks[point], layer->hooks[point]);
}
