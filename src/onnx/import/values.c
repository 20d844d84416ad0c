/* Names, the stored elements behind some of them, and a node's inputs and outputs. */
#include "onnx/import/loader.h"
#include "onnx/tensors.h"

tgi_named_value *tgi_find_value(const tgi_frame *frame, const char *name) {
    const tgi_indexed *found = tgi_index_find(&frame->values, name, strlen(name));
    return found ? (tgi_named_value *)found->number : NULL; // NOLINT(performance-no-int-to-ptr)
}

tgi_named_value *tgi_value_named(tgi_loader *loader, tgi_frame *frame, const char *name) {
    tgi_named_value *named = tgi_find_value(frame, name);
    if (named || !tgi_index_reserve(loader->context, &frame->values) ||
        !(named = tgi_arena_take(&loader->arena, 1, sizeof *named)))
        return named;
    named->name = frame->depth ? NULL : name;
    tgi_index_add(&frame->values, (tgi_indexed){name, strlen(name), (size_t)named});
    return named;
}

void tgi_declare_shape(const TgiOnnx__ValueInfo *info, tg_graph_node *node) {
    const TgiOnnx__Shape *shape = info && info->type && info->type->tensor_type ? info->type->tensor_type->shape : NULL;
    node->has_shape = shape && shape->n_dim <= TG_MAX_RANK;
    for (size_t axis = 0; shape && node->has_shape && axis < shape->n_dim; axis++) {
        const TgiOnnx__Dimension *size = shape->dim[axis];
        bool is_free = !size->has_dim_value || size->dim_value < 0;
        node->shape.at[node->shape.count++] = is_free ? TG_ANY_SIZE : size->dim_value;
        node->axis_names[axis] =
            is_free && *tgi_text(size->dim_param) && strcmp(size->dim_param, "?") != 0 ? size->dim_param : NULL;
    }
}

static bool is_taken(const tgi_loader *loader, const char *name) {
    return tg_graph_find(tg_graph_so_far(loader->builder), name) >= 0;
}

static const char *name_of_copy(tgi_loader *loader, const char *name) {
    const char *copy;
    do
        copy = tgi_arena_text(&loader->arena, "%.400s#%lld", name, (long long)++loader->keys);
    while (tgi_loads_well(loader) && (tgi_find_value(&loader->top, copy) || is_taken(loader, copy)));
    return copy;
}

static tgi_value add_stored(tgi_loader *loader, tgi_named_value *named, const char *role) {
    tg_scope scope = tg_scope_begin(loader->context);
    tg_tensor tensor = tgi_read_tensor(loader->context, named->stored, loader->path);
    bool is_member = strcmp(role, "constant") != 0, is_copy = tgi_has(named->value) || tgi_has(named->as_setting);
    const char *name = named->name ? named->name : is_member ? tgi_text(named->stored->name) : NULL;
    if (name && (!*name || is_taken(loader, name)))
        name = is_member ? name_of_copy(loader, name) : NULL;
    if (is_member && (is_copy || !named->name || strcmp(named->name, tgi_text(named->stored->name)) != 0))
        loader->copied_bytes += tg_numel(tensor) * tg_dtype_size(tg_dtype_of(tensor));
    if (loader->copied_bytes > TG_MAX_GRAPH_CONSTANT_BYTES)
        tg_fail(loader->context, TG_ERROR_FORMAT,
                "its initializers are repeated under other names for more than 256 MiB");
    int64_t node = tg_graph_add(loader->builder, TG_GRAPH_NODE(.op = role, .name = name, .value = tensor));
    tg_scope_end(scope);
    return (tgi_value){node + 1, node < 0 ? TGI_NO_TYPE : (tgi_onnx_type)named->stored->data_type};
}

static bool is_marked(const tgi_named_value *named, const char *mark) {
    return named->is_initializer && strcmp(tgi_text(named->stored->doc_string), mark) == 0;
}

/* Exporters store the numbers in a formula too: as scalars that no layer has named, or as PyTorch's "val_3". */
static bool is_plain_number(const tgi_named_value *named) {
    const char *name = tgi_text(named->name);
    bool is_single = true;
    for (size_t axis = 0; axis < named->stored->n_dims; axis++)
        is_single &= named->stored->dims[axis] == 1;
    return !strchr(name, '.') &&
           (named->is_setting || !named->stored->n_dims || (is_single && strncmp(name, "val_", 4) == 0));
}

static const char *role_of(const tgi_named_value *named) {
    if (is_marked(named, TGI_MARK_OF_BUFFER))
        return "buffer";
    bool is_plain = is_plain_number(named) && !is_marked(named, TGI_MARK_OF_PARAMETER);
    return named->is_initializer && tgi_is_floating((tgi_onnx_type)named->stored->data_type) && !is_plain ? "parameter"
                                                                                                          : "constant";
}

tgi_value tgi_use(tgi_loader *loader, tgi_named_value *named) {
    if (named->sequence)
        tg_fail(loader->context, TG_ERROR_FORMAT, "only SequenceAt can read a sequence");
    if (named->stored && (!tgi_has(named->value) || named->is_statistic)) {
        named->value = add_stored(loader, named, role_of(named));
        named->is_statistic = false;
    }
    return named->value;
}

static tgi_named_value *input_at(const tgi_import *op, size_t input) {
    return input < op->input_count ? op->inputs[input] : NULL;
}

bool tgi_has_input(const tgi_import *op, size_t input) { return input_at(op, input) != NULL; }

tgi_value tgi_in(const tgi_import *op, size_t input) {
    return input_at(op, input) ? tgi_use(op->loader, op->inputs[input]) : TGI_NO_VALUE;
}

tgi_value tgi_setting(const tgi_import *op, size_t input) {
    tgi_named_value *named = input_at(op, input);
    if (!named || !named->stored || is_marked(named, TGI_MARK_OF_PARAMETER) || strcmp(role_of(named), "parameter") != 0)
        return tgi_in(op, input);
    if (!tgi_has(named->as_setting))
        named->as_setting = tgi_stored_constant(op, named->stored);
    return named->as_setting;
}

/* An exporter may store equal statistics once. They part as soon as the model trains, so each use gets its own. */
tgi_value tgi_statistic(const tgi_import *op, size_t input) {
    tgi_named_value *named = input_at(op, input);
    if (!named || !named->stored)
        return TGI_NO_VALUE;
    tgi_value own = add_stored(op->loader, named, "buffer");
    if (!tgi_has(named->value)) {
        named->value = own;
        named->is_statistic = true;
    }
    return own;
}

tgi_onnx_type tgi_input_type(const tgi_import *op, size_t input) {
    const tgi_named_value *named = input_at(op, input);
    return !named          ? TGI_NO_TYPE
           : named->stored ? tgi_checked_type(op->context, named->stored->data_type)
                           : named->value.type;
}

bool tgi_input_shape(const tgi_import *op, size_t input, tg_dims *shape) {
    const tgi_named_value *named = input_at(op, input);
    tg_graph_node declared = {0};
    if (named && named->stored && named->stored->n_dims <= TG_MAX_RANK) {
        *shape = named->stored->n_dims ? tg_dims_of(named->stored->dims, (int)named->stored->n_dims) : TG_NO_DIMS;
        return true;
    }
    tgi_declare_shape(named ? named->info : NULL, &declared);
    *shape = declared.shape;
    return declared.has_shape;
}

bool tgi_known_number(const tgi_import *op, size_t input, double *number) {
    const tgi_named_value *named = input_at(op, input);
    tg_dims shape;
    size_t count;
    if (!named || !named->stored || is_marked(named, TGI_MARK_OF_PARAMETER) || is_marked(named, TGI_MARK_OF_BUFFER) ||
        !tgi_input_shape(op, input, &shape) || !tgi_array_bytes(shape, 1, &count) || count != 1)
        return false;
    tg_tensor tensor = tgi_read_tensor(op->context, named->stored, op->loader->path);
    tg_read(tensor, TG_F64, number, 1);
    tg_disown(tensor);
    return tgi_loads_well(op->loader);
}

tgi_value tgi_stored_constant(const tgi_import *op, const TgiOnnx__Tensor *tensor) {
    return add_stored(op->loader, &(tgi_named_value){.stored = tensor}, "constant");
}

bool tgi_wants_output(const tgi_import *op, size_t output) {
    return output < op->output_count && op->outputs[output].producer;
}

void tgi_out(const tgi_import *op, size_t output, tgi_value value) {
    if (tgi_wants_output(op, output))
        op->outputs[output].value = value;
}

void tgi_out_stored(const tgi_import *op, const TgiOnnx__Tensor *tensor) {
    if (tgi_wants_output(op, 0))
        op->outputs[0].stored = tensor;
}

/* An exporter stores equal parameters once, and names each of the others by an Identity. So this makes a new one. */
void tgi_out_same(const tgi_import *op) {
    const tgi_named_value *source = input_at(op, 0);
    if (!source || !source->stored || !tgi_wants_output(op, 0) || (source->is_initializer && !op->outputs[0].name) ||
        is_marked(source, TGI_MARK_OF_PARAMETER) || is_marked(source, TGI_MARK_OF_BUFFER)) {
        tgi_out(op, 0, tgi_in(op, 0));
        return;
    }
    op->outputs[0].stored = source->stored;
    op->outputs[0].is_initializer = source->is_initializer;
}
