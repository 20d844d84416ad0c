/* The tree of layers: making it, searching it and freeing it. */
#include "nn/layer.h"
#include "nn/hooks.h"
#include "nn/support.h"
#include "runtime/client/description.h"
#include "runtime/client/options.h"

tg_layer *tgi_layer_new(tg_context *context, const char *type, tgi_forward forward, const void *settings,
                        size_t settings_size) {
    if (tg_error_status(context) != TG_OK)
        return NULL;
    tg_layer *layer = tg_allocate(context, 1, sizeof *layer + settings_size);
    if (!layer)
        return NULL;
    layer->context = context;
    layer->forward = forward;
    layer->input_count = layer->output_count = 1;
    layer->traced_shapes = layer->own_shapes;
    layer->training = true;
    snprintf(layer->type, sizeof layer->type, "%s", type);
    if (settings_size)
        layer->settings = memcpy(layer->storage, settings, settings_size);
    return layer;
}

tg_layer *tgi_layer_finish(tg_layer *layer) {
    if (!layer || tg_error_status(layer->context) == TG_OK)
        return layer;
    tg_layer_destroy(layer);
    return NULL;
}

tg_layer *tgi_with_tensors(tg_layer *layer, void (*forward_many)(tg_layer *, const tg_tensor *, tg_tensor *),
                           size_t input_count, size_t output_count) {
    if (layer) {
        layer->definition.forward_many = forward_many;
        layer->input_count = input_count;
        layer->output_count = output_count;
        layer->takes_fewer = true;
    }
    return layer;
}

tg_layer *tgi_described_by(tg_layer *layer, void (*describe)(const void *settings, tg_description *description)) {
    if (layer)
        layer->describe = describe;
    return layer;
}

tg_description tg_layer_description(const tg_layer *layer) {
    tg_description description = {""};
    tgi_describe(&description, "%s", tg_layer_type(layer));
    if (layer && layer->describe)
        layer->describe(layer->settings, &description);
    if (layer && layer->casts)
        tgi_describe(&description, ", autocast %s", tg_dtype_name(layer->computes_in));
    return description;
}

static tg_layer *find_child(const tg_layer *layer, const char *name, size_t length) {
    return tgi_names_find(&layer->child_names, name, length);
}

static tgi_member *find_member(const tg_layer *layer, const char *name) {
    return tgi_names_find(&layer->member_names, name, strlen(name));
}

/* Makes room for one more child, so that nothing can fail once the tree begins to change. */
static bool reserve_child(tg_layer *parent) {
    size_t count = parent->child_names.count;
    if (!parent->index || count == parent->index->capacity) {
        size_t capacity = 2 * count + 4;
        tgi_child_index *index = tg_allocate(parent->context, 1, sizeof *index + capacity * sizeof(tg_layer *));
        if (!index)
            return false;
        index->capacity = capacity;
        tg_free(parent->index);
        parent->index = index;
    }
    return tgi_names_reserve(parent->context, &parent->child_names);
}

static bool is_indexed(const tg_layer *child) {
    const tgi_child_index *index = child->parent->index;
    return child->place < index->filled && index->at[child->place] == child;
}

static void link_between(tg_layer *parent, tg_layer *previous, tg_layer *next) {
    *(previous ? &previous->next : &parent->children) = next;
    *(next ? &next->previous : &parent->last_child) = previous;
}

static void detach(tg_layer *child) {
    if (is_indexed(child))
        child->parent->index->filled = child->place;
    link_between(child->parent, child->previous, child->next);
    tgi_names_remove(&child->parent->child_names, &child->key);
    child->parent = child->previous = child->next = NULL;
}

/* Puts a named child in the place of `replaced`, which is detached, or for NULL at the end. */
static void attach(tg_layer *parent, tg_layer *child, tg_layer *replaced) {
    if (replaced && is_indexed(replaced)) {
        child->place = replaced->place;
        parent->index->at[child->place] = child;
    }
    link_between(parent, replaced ? replaced->previous : parent->last_child, child);
    link_between(parent, child, replaced);
    if (replaced)
        detach(replaced);
    child->parent = parent;
    child->is_replacement = replaced != NULL;
    tgi_names_add(&parent->child_names, &child->key);
    tgi_inherit_autocast(child);
    tg_invalidate_steps(parent->context);
}

static void free_childless(tg_layer *layer) {
    if (layer->parent)
        detach(layer);
    if (layer->definition.destroy)
        layer->definition.destroy(layer->definition.user);
    while (layer->members) {
        tgi_member *member = layer->members;
        layer->members = member->next;
        tg_release(member->tensor);
        tg_free(member);
    }
    tgi_free_layer_hooks(layer);
    tg_free((void *)layer->child_names.buckets);
    tg_free((void *)layer->member_names.buckets);
    tg_free(layer->index);
    tg_free(layer->key.name);
    tg_free(layer);
}

static bool check_idle(const tg_layer *layer, const char *caller) {
    if (layer->running)
        tg_fail(layer->context, TG_ERROR_STATE, "%s: this %s is running; wait until its forward has returned", caller,
                layer->type);
    else if (layer->visits)
        tg_fail(layer->context, TG_ERROR_STATE, "%s: tg_layer_visit is visiting this %s", caller, layer->type);
    return !layer->running && !layer->visits;
}

static bool check_all_idle(const tg_layer *root, const char *caller) {
    const tg_layer *layer = root;
    while (layer && check_idle(layer, caller))
        layer = tgi_next_layer(root, layer);
    return !layer;
}

void tg_layer_destroy(tg_layer *layer) {
    if (!check_all_idle(layer, "layer_destroy"))
        return;
    if (layer && layer->parent)
        tg_invalidate_steps(layer->context);
    for (tg_layer *at = layer; at;) {
        while (at->children)
            at = at->children;
        tg_layer *resume = at == layer ? NULL : at->parent;
        free_childless(at);
        at = resume;
    }
}

static bool check_name(const tg_layer *layer, const char *caller, const char *name, bool for_child) {
    if (!name || !*name || strchr(name, '.') || strlen(name) >= TGI_LONGEST_PATH)
        tg_fail(layer->context, TG_ERROR_ARGUMENT, "%s: the name \"%.64s\" must have 1 to %d bytes and no dot", caller,
                name ? name : "", TGI_LONGEST_PATH - 1);
    else if (for_child ? find_member(layer, name) != NULL : find_child(layer, name, strlen(name)) != NULL)
        tg_fail(layer->context, TG_ERROR_ARGUMENT, "%s: %s has a %s named \"%s\" already", caller, layer->type,
                for_child ? "tensor" : "child", name);
    else
        return tg_error_status(layer->context) == TG_OK;
    return false;
}

/* The name for a new child, in a block of its own, or NULL with an error raised. */
static char *new_child_name(const tg_layer *parent, const char *name) {
    char number[24];
    for (size_t index = tg_layer_child_count(parent); !name; index++) {
        snprintf(number, sizeof number, "%zu", index);
        name = find_child(parent, number, strlen(number)) ? NULL : number;
    }
    if (!check_name(parent, "layer_add", name, true) ||
        !check_all_idle(find_child(parent, name, strlen(name)), "layer_add"))
        return NULL;
    char *copy = tg_allocate(parent->context, strlen(name) + 1, 1);
    return copy ? memcpy(copy, name, strlen(name) + 1) : NULL;
}

const tg_layer *tgi_root_of(const tg_layer *layer) {
    while (layer->parent)
        layer = layer->parent;
    return layer;
}

/* Whether `layer` is `ancestor` or below it. */
static bool is_within(const tg_layer *layer, const tg_layer *ancestor) {
    while (layer && layer != ancestor)
        layer = layer->parent;
    return layer != NULL;
}

tg_layer *tg_layer_add(tg_layer *parent, const char *name, tg_layer *child) {
    if (!child) {
        tg_fail(tg_layer_context(parent), TG_ERROR_HANDLE, "layer_add: the child is NULL");
        return NULL;
    }
    if (child->parent || child == parent || (child->children && is_within(parent, child))) {
        tg_fail(parent ? parent->context : child->context, TG_ERROR_ARGUMENT,
                "layer_add: this %s is part of a model already; call it twice, or share its parameters", child->type);
        return NULL;
    }
    if (!parent)
        tg_fail(child->context, TG_ERROR_HANDLE, "layer_add: the parent is NULL");
    else if (parent->context != child->context)
        tg_fail(parent->context, TG_ERROR_ARGUMENT, "layer_add: this %s belongs to another context", child->type);
    else if (!name && !parent->runs_children)
        tg_fail(parent->context, TG_ERROR_ARGUMENT,
                "layer_add: a %s would never run this %s; put both in a sequential container", parent->type,
                child->type);
    else if (reserve_child(parent))
        child->key.name = new_child_name(parent, name);
    if (!parent || !child->key.name) {
        tg_layer_destroy(child);
        return NULL;
    }
    tg_layer *replaced = find_child(parent, child->key.name, strlen(child->key.name));
    attach(parent, child, replaced);
    tg_layer_destroy(replaced);
    return child;
}

tg_layer *tg_layer_take(tg_layer *parent, const char *path) {
    tg_layer *child = tg_layer_child(parent, path);
    tg_layer *stand_in = child && check_all_idle(child, "layer_take") ? tg_nn_identity(child->context) : NULL;
    if (!stand_in)
        return NULL;
    stand_in->key.name = child->key.name;
    attach(child->parent, stand_in, child);
    child->key.name = NULL;
    tgi_inherit_autocast(child);
    if (child->tracing)
        tgi_set_tracing(child, false);
    return child;
}

static const char *adder_of(tg_state_role role) {
    return role == TG_STATE_PARAMETER ? "layer_add_parameter" : "layer_add_buffer";
}

static bool adopt_tensor(const tg_layer *layer, const char *name, tg_tensor tensor, tg_state_role role) {
    const char *caller = adder_of(role);
    if (!tgi_is_live_in(layer, tensor))
        tg_fail(layer->context, TG_ERROR_HANDLE, "%s: \"%s\" is not a live tensor of the layer's context", caller,
                name);
    else if (!tg_is_leaf(tensor))
        tg_fail(layer->context, TG_ERROR_ARGUMENT,
                "%s: \"%s\" is the result of a recorded op, not a leaf; see tg_detach", caller, name);
    else if (role == TG_STATE_PARAMETER && !tg_is_frozen(tensor))
        tg_set_requires_grad(tensor, true);
    return tg_error_status(layer->context) == TG_OK;
}

static tgi_member *append_member(tg_layer *layer, const char *name) {
    if (!tgi_names_reserve(layer->context, &layer->member_names))
        return NULL;
    tgi_member *member = tg_allocate(layer->context, 1, sizeof *member + strlen(name) + 1);
    if (!member)
        return NULL;
    member->key.name = memcpy(member->name, name, strlen(name) + 1);
    tgi_names_add(&layer->member_names, &member->key);
    *(layer->last_member ? &layer->last_member->next : &layer->members) = member;
    layer->last_member = member;
    return member;
}

void tgi_hold_member(tgi_member *member, tg_tensor tensor) {
    tg_retain(tensor);
    tg_release(member->tensor);
    member->tensor = tensor;
    tg_invalidate_steps(tensor.context);
}

tgi_member *tgi_share_member(tg_layer *layer, const char *name, tg_tensor tensor, tg_state_role role) {
    if (!adopt_tensor(layer, name, tensor, role))
        return NULL;
    tgi_member *member = find_member(layer, name);
    member = member ? member : append_member(layer, name);
    if (member) {
        tgi_hold_member(member, tensor);
        member->role = role;
    }
    return member;
}

tgi_member *tgi_add_member(tg_layer *layer, const char *name, tg_tensor tensor, tg_state_role role) {
    bool is_named = layer && check_name(layer, adder_of(role), name, false);
    tgi_member *member = is_named ? tgi_share_member(layer, name, tensor, role) : NULL;
    tg_disown(tensor);
    return member;
}

static tg_tensor add_user_tensor(tg_layer *layer, const char *name, tg_tensor tensor, tg_state_role role) {
    tg_context *context = layer ? layer->context : tensor.context;
    if (!layer)
        tg_fail(context, TG_ERROR_HANDLE, "the layer that was to hold \"%s\" is NULL", name ? name : "");
    return tgi_add_member(layer, name, tensor, role) ? tensor : tg_poison(context);
}

tg_tensor tg_layer_add_parameter(tg_layer *layer, const char *name, tg_tensor tensor) {
    return add_user_tensor(layer, name, tensor, TG_STATE_PARAMETER);
}

tg_tensor tg_layer_add_buffer(tg_layer *layer, const char *name, tg_tensor tensor) {
    return add_user_tensor(layer, name, tensor, TG_STATE_BUFFER);
}

/* Follows a path up to its last dot, and leaves `*path` at the name after it. */
static const tg_layer *follow(const tg_layer *layer, const char **path) {
    for (const char *dot = strchr(*path, '.'); layer && dot; dot = strchr(*path, '.')) {
        layer = find_child(layer, *path, (size_t)(dot - *path));
        *path = dot + 1;
    }
    return layer;
}

tg_layer *tg_layer_child(const tg_layer *layer, const char *path) {
    const char *name = path = path ? path : "";
    const tg_layer *parent = follow(layer, &name);
    tg_layer *child = parent ? find_child(parent, name, strlen(name)) : NULL;
    if (layer && !child)
        tg_fail(layer->context, TG_ERROR_ARGUMENT, "layer_child: %s has no layer \"%s\"", layer->type, path);
    return child;
}

tgi_member *tgi_find_member(const tg_layer *layer, const char *path, const tg_layer **holder) {
    for (const char *dot; layer; path = dot + 1) {
        tgi_member *member = find_member(layer, path); /* A graph's own may have dots in its name. */
        dot = strchr(path, '.');
        *holder = layer;
        if (member || !dot)
            return member;
        layer = find_child(layer, path, (size_t)(dot - path));
    }
    return NULL;
}

tg_tensor tg_layer_tensor(const tg_layer *layer, const char *path) {
    path = path ? path : "";
    const tg_layer *holder;
    const tgi_member *member = tgi_find_member(layer, path, &holder);
    if (member)
        return member->tensor;
    if (layer)
        tg_fail(layer->context, TG_ERROR_ARGUMENT, "layer_tensor: %s has no tensor \"%s\"", layer->type, path);
    return tg_poison(tg_layer_context(layer));
}

tg_tensor tgi_member_tensor(const tg_layer *layer, const char *name) {
    const tgi_member *member = find_member(layer, name);
    return member ? member->tensor : TG_NONE;
}

size_t tg_layer_child_count(const tg_layer *layer) { return layer ? layer->child_names.count : 0; }

tg_layer *tg_layer_child_at(const tg_layer *layer, size_t index) {
    if (!layer)
        return NULL;
    if (index >= tg_layer_child_count(layer)) {
        tg_fail(layer->context, TG_ERROR_ARGUMENT, "layer_child_at: the index is %zu, and %s has %zu children", index,
                layer->type, tg_layer_child_count(layer));
        return NULL;
    }
    for (tgi_child_index *known = layer->index; known->filled <= index; known->filled++) {
        tg_layer *child = known->filled ? known->at[known->filled - 1]->next : layer->children;
        child->place = known->filled;
        known->at[child->place] = child;
    }
    return layer->index->at[index];
}

const char *tg_layer_name(const tg_layer *layer) { return layer && layer->key.name ? layer->key.name : ""; }

const char *tg_layer_type(const tg_layer *layer) { return layer ? layer->type : ""; }

tg_context *tg_layer_context(const tg_layer *layer) { return layer ? layer->context : NULL; }

void *tg_layer_user(const tg_layer *layer) { return layer && layer->runs_children ? layer->definition.user : NULL; }

tg_layer *tgi_next_layer(const tg_layer *root, const tg_layer *layer) {
    if (layer->children)
        return layer->children;
    while (layer != root && !layer->next)
        layer = layer->parent;
    return layer == root ? NULL : layer->next;
}

bool tgi_layer_path(const tg_layer *root, const tg_layer *layer, char path[TGI_LONGEST_PATH]) {
    size_t end = 0;
    for (const tg_layer *at = layer; at != root; at = at->parent)
        end += strlen(at->key.name) + 1;
    path[0] = '\0';
    if (end > TGI_LONGEST_PATH)
        return false;
    for (const tg_layer *at = layer; at != root; at = at->parent) {
        path[--end] = at == layer ? '\0' : '.';
        end -= strlen(at->key.name);
        memcpy(path + end, at->key.name, strlen(at->key.name));
    }
    return true;
}

size_t tgi_member_count(const tg_layer *root) {
    size_t count = 0;
    for (const tg_layer *layer = root; layer; layer = tgi_next_layer(root, layer))
        count += layer->member_names.count;
    return count;
}
