/* The tree of layers: making it, searching it and freeing it. */
#include "nn/layer.h"
#include "common/options.h"
#include "nn/support.h"

tg_layer *tgi_layer_new(tg_context *context, const char *type, tgi_forward forward, const void *settings,
                        size_t settings_size) {
    if (tg_error_status(context) != TG_OK)
        return NULL;
    tg_layer *layer = tg_allocate(context, 1, sizeof *layer + settings_size);
    if (!layer)
        return NULL;
    layer->context = context;
    layer->forward = forward;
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

static bool has_name(const char *name, const char *wanted, size_t length) {
    return strncmp(name, wanted, length) == 0 && name[length] == '\0';
}

static tg_layer *find_child(const tg_layer *layer, const char *name, size_t length) {
    tg_layer *child = layer->children;
    while (child && !has_name(child->name, name, length))
        child = child->next;
    return child;
}

static tgi_member *find_member(const tg_layer *layer, const char *name) {
    tgi_member *member = layer->members;
    while (member && strcmp(member->name, name) != 0)
        member = member->next;
    return member;
}

/* The link that points at `child`; for NULL, the end of the list. */
static tg_layer **link_to(tg_layer *parent, const tg_layer *child) {
    tg_layer **link = &parent->children;
    while (*link != child)
        link = &(*link)->next;
    return link;
}

static void free_childless(tg_layer *layer) {
    if (layer->parent)
        *link_to(layer->parent, layer) = layer->next;
    if (layer->definition.destroy)
        layer->definition.destroy(layer->definition.user);
    while (layer->members) {
        tgi_member *member = layer->members;
        layer->members = member->next;
        tg_release(member->tensor);
        tg_free(member);
    }
    tg_free(layer->name);
    tg_free(layer);
}

void tg_layer_destroy(tg_layer *layer) {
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
    if (!check_name(parent, "layer_add", name, true))
        return NULL;
    char *copy = tg_allocate(parent->context, strlen(name) + 1, 1);
    return copy ? memcpy(copy, name, strlen(name) + 1) : NULL;
}

const tg_layer *tgi_root_of(const tg_layer *layer) {
    while (layer->parent)
        layer = layer->parent;
    return layer;
}

bool tgi_is_within(const tg_layer *layer, const tg_layer *ancestor) {
    while (layer && layer != ancestor)
        layer = layer->parent;
    return layer != NULL;
}

tg_layer *tg_layer_add(tg_layer *parent, const char *name, tg_layer *child) {
    if (!child) {
        tg_fail(tg_layer_context(parent), TG_ERROR_HANDLE, "layer_add: the child is NULL");
        return NULL;
    }
    if (child->parent || tgi_is_within(parent, child)) {
        tg_fail(parent ? parent->context : child->context, TG_ERROR_ARGUMENT,
                "layer_add: this %s is part of a model already; call it twice, or share its parameters", child->type);
        return NULL;
    }
    if (!parent)
        tg_fail(child->context, TG_ERROR_HANDLE, "layer_add: the parent is NULL");
    else if (parent->context != child->context)
        tg_fail(parent->context, TG_ERROR_ARGUMENT, "layer_add: this %s belongs to another context", child->type);
    else
        child->name = new_child_name(parent, name);
    if (!parent || !child->name) {
        tg_layer_destroy(child);
        return NULL;
    }
    tg_layer *replaced = find_child(parent, child->name, strlen(child->name));
    *link_to(parent, replaced) = child;
    child->parent = parent;
    child->next = replaced;
    tg_layer_destroy(replaced);
    tg_invalidate_steps(parent->context);
    return child;
}

tg_layer *tg_layer_take(tg_layer *parent, const char *path) {
    tg_layer *child = tg_layer_child(parent, path);
    tg_layer *stand_in = child ? tg_nn_identity(child->context) : NULL;
    if (!stand_in)
        return NULL;
    *link_to(child->parent, child) = stand_in;
    stand_in->parent = child->parent;
    stand_in->next = child->next;
    stand_in->name = child->name;
    child->parent = child->next = NULL;
    child->name = NULL;
    tg_invalidate_steps(child->context);
    return child;
}

static bool adopt_tensor(const tg_layer *layer, const char *name, tg_tensor tensor, tg_state_role role) {
    const char *caller = role == TG_STATE_PARAMETER ? "layer_add_parameter" : "layer_add_buffer";
    if (!check_name(layer, caller, name, false))
        return false;
    if (tensor.context != layer->context || !tg_is_valid(tensor))
        tg_fail(layer->context, TG_ERROR_HANDLE, "%s: \"%s\" is not a live tensor of the layer's context", caller,
                name);
    else if (!tg_is_leaf(tensor))
        tg_fail(layer->context, TG_ERROR_ARGUMENT,
                "%s: \"%s\" is the result of a recorded op, not a leaf; see tg_detach", caller, name);
    else if (role == TG_STATE_PARAMETER)
        tg_set_requires_grad(tensor, true);
    return tg_error_status(layer->context) == TG_OK;
}

static tgi_member *append_member(tg_layer *layer, const char *name) {
    tgi_member **link = &layer->members;
    while (*link)
        link = &(*link)->next;
    *link = tg_allocate(layer->context, 1, sizeof **link + strlen(name) + 1);
    if (*link)
        memcpy((*link)->name, name, strlen(name) + 1);
    return *link;
}

void tgi_hold_member(tgi_member *member, tg_tensor tensor) {
    tg_disown(tg_retain(tensor));
    tg_release(member->tensor);
    member->tensor = tensor;
    tg_invalidate_steps(tensor.context);
}

tgi_member *tgi_add_member(tg_layer *layer, const char *name, tg_tensor tensor, tg_state_role role) {
    tgi_member *member = NULL;
    if (layer && adopt_tensor(layer, name, tensor, role)) {
        member = find_member(layer, name);
        member = member ? member : append_member(layer, name);
    }
    if (!member) {
        tg_disown(tensor);
        return NULL;
    }
    tgi_hold_member(member, tensor);
    member->role = role;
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

tg_tensor tg_layer_tensor(const tg_layer *layer, const char *path) {
    const char *name = path = path ? path : "";
    const tg_layer *holder = follow(layer, &name);
    const tgi_member *member = holder ? find_member(holder, name) : NULL;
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

size_t tg_layer_child_count(const tg_layer *layer) {
    size_t count = 0;
    for (const tg_layer *child = layer ? layer->children : NULL; child; child = child->next)
        count++;
    return count;
}

tg_layer *tg_layer_child_at(const tg_layer *layer, size_t index) {
    if (!layer)
        return NULL;
    tg_layer *child = layer->children;
    for (size_t i = 0; child && i < index; i++)
        child = child->next;
    if (!child)
        tg_fail(layer->context, TG_ERROR_ARGUMENT, "layer_child_at: the index is %zu, and %s has %zu children", index,
                layer->type, tg_layer_child_count(layer));
    return child;
}

const char *tg_layer_name(const tg_layer *layer) { return layer && layer->name ? layer->name : ""; }

const char *tg_layer_type(const tg_layer *layer) { return layer ? layer->type : ""; }

tg_context *tg_layer_context(const tg_layer *layer) { return layer ? layer->context : NULL; }

void *tg_layer_user(const tg_layer *layer) { return layer ? layer->definition.user : NULL; }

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
        end += strlen(at->name) + 1;
    path[0] = '\0';
    if (end > TGI_LONGEST_PATH)
        return false;
    for (const tg_layer *at = layer; at != root; at = at->parent) {
        path[--end] = at == layer ? '\0' : '.';
        end -= strlen(at->name);
        memcpy(path + end, at->name, strlen(at->name));
    }
    return true;
}

tgi_member *tgi_first_holder(const tg_layer *root, const tgi_member *member) {
    for (const tg_layer *layer = root; layer; layer = tgi_next_layer(root, layer))
        for (tgi_member *other = layer->members; other; other = other->next)
            if (tgi_same_handle(other->tensor, member->tensor))
                return other;
    return NULL;
}
