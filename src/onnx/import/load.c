/* Opens an ONNX file, and declares the graph's inputs and outputs. */
#include "io/file.h"
#include "onnx/import/loader.h"
#include "runtime/client/status.h"

/* Protobuf's own limit. Larger models keep their tensors in other files. */
#define LARGEST_FILE ((size_t)INT32_MAX)

/* A message takes more room unpacked. The factor is well above that of any file which says something in each. */
enum { ROOM_FOR_ANY_FILE = 256 << 20, ROOM_PER_BYTE = 24 };

static bool unpack(tgi_loader *loader) {
    size_t length = 0;
    uint8_t *bytes = tgi_read_file(loader->context, loader->path, LARGEST_FILE, &length);
    if (!bytes)
        return false;
    loader->arena.limit = ROOM_FOR_ANY_FILE + (uint64_t)ROOM_PER_BYTE * length;
    ProtobufCAllocator allocator = tgi_arena_allocator(&loader->arena);
    loader->model = tgi_onnx__model__unpack(&allocator, length, bytes);
    if (!tgi_loads_well(loader))
        tgi_prefix_error(loader->context, "%s", loader->path);
    else if (!loader->model && length > 2 && bytes[0] == 8) /* The version of the format comes first. */
        tgi_bad_file(loader->context, loader->path, "the ONNX file is cut short or damaged");
    else if (!loader->model || !loader->model->graph)
        tgi_wrong_kind(loader->context, loader->path, "an ONNX file", bytes, length);
    else if (!loader->model->n_opset_import) /* They follow the graph. */
        tgi_bad_file(loader->context, loader->path, "the ONNX file names no opset; it may be cut short");
    tg_free(bytes);
    return tgi_loads_well(loader);
}

static void note_declarations(tgi_loader *loader, TgiOnnx__ValueInfo *const *infos, size_t count) {
    for (size_t i = 0; i < count; i++) {
        tgi_named_value *named =
            *tgi_text(infos[i]->name) ? tgi_value_named(loader, &loader->top, infos[i]->name) : NULL;
        if (named)
            named->info = infos[i];
    }
}

static void note_initializers(tgi_loader *loader, const TgiOnnx__Graph *graph) {
    if (graph->n_sparse_initializer)
        tg_fail(loader->context, TG_ERROR_FORMAT, "it has sparse initializers, which tapegrad lacks");
    for (size_t i = 0; i < graph->n_initializer && tgi_loads_well(loader); i++) {
        const char *name = tgi_text(graph->initializer[i]->name);
        tgi_named_value *named = *name ? tgi_value_named(loader, &loader->top, name) : NULL;
        if (!named || named->is_defined) {
            tg_fail(loader->context, TG_ERROR_FORMAT, "the initializer \"%.200s\" has no name of its own", name);
            return;
        }
        named->stored = graph->initializer[i];
        named->is_initializer = named->is_defined = true;
    }
}

/* Old files list their initializers among the inputs too. */
static void add_input(tgi_loader *loader, const TgiOnnx__ValueInfo *info) {
    tgi_named_value *named = tgi_find_value(&loader->top, tgi_text(info->name));
    const TgiOnnx__TensorType *declared = info->type ? info->type->tensor_type : NULL;
    if (named && named->is_initializer)
        return;
    if (!named || !declared) {
        tg_fail(loader->context, TG_ERROR_FORMAT, named ? "it is no tensor" : "it has no name");
        return;
    }
    if (declared->shape && declared->shape->n_dim > TG_MAX_RANK)
        tg_fail(loader->context, TG_ERROR_FORMAT, "it has %zu axes; the most is %d", declared->shape->n_dim,
                TG_MAX_RANK);
    tgi_onnx_type type = tgi_checked_type(loader->context, declared->elem_type);
    tg_graph_node node = {sizeof node, "input", info->name, .dtype = tgi_dtype_for(type),
                          .stored_as = tgi_stored_as(type)};
    tgi_declare_shape(info, &node);
    named->value = (tgi_value){tg_graph_add(loader->builder, &node) + 1, type};
    named->is_defined = true;
}

static void add_output(tgi_loader *loader, const TgiOnnx__ValueInfo *info) {
    tgi_named_value *named = tgi_find_value(&loader->top, tgi_text(info->name));
    if (!named || !named->is_defined) {
        tg_fail(loader->context, TG_ERROR_FORMAT, "nothing gives it");
        return;
    }
    tgi_value value = tgi_use(loader, named);
    tg_graph_node node = {sizeof node,
                          "output",
                          info->name,
                          &(int64_t){value.successor - 1},
                          1,
                          .dtype = tgi_dtype_for(value.type),
                          .stored_as = tgi_stored_as(value.type)};
    tgi_declare_shape(info, &node);
    tg_graph_add(loader->builder, &node);
}

static void add_each(tgi_loader *loader, const char *role, TgiOnnx__ValueInfo *const *infos, size_t count,
                     void (*add)(tgi_loader *loader, const TgiOnnx__ValueInfo *info)) {
    for (size_t i = 0; i < count && tgi_loads_well(loader); i++) {
        add(loader, infos[i]);
        if (!tgi_loads_well(loader))
            tgi_prefix_error(loader->context, "the %s \"%.200s\"", role, tgi_text(infos[i]->name));
    }
}

static tg_layer *import_model(tgi_loader *loader) {
    const TgiOnnx__Model *model = loader->model;
    const TgiOnnx__Graph *graph = model->graph;
    loader->top = (tgi_frame){graph->node, graph->n_node,
                              .opset = tgi_opset_in(loader, model->opset_import, model->n_opset_import, 0)};
    if (!tgi_survey(loader))
        return NULL;
    loader->builder = tg_graph_begin(loader->context);
    note_declarations(loader, graph->value_info, graph->n_value_info);
    note_declarations(loader, graph->output, graph->n_output);
    note_declarations(loader, graph->input, graph->n_input);
    note_initializers(loader, graph);
    tgi_mark_settings(loader);
    add_each(loader, "input", graph->input, graph->n_input, add_input);
    tgi_import_nodes(loader, &loader->top);
    add_each(loader, "output", graph->output, graph->n_output, add_output);
    tg_layer *layer = tg_graph_end(loader->builder);
    for (size_t i = 0; i < model->n_metadata_props; i++)
        tg_graph_set_metadata(layer, tgi_text(model->metadata_props[i]->key),
                              tgi_text(model->metadata_props[i]->value));
    tg_layer_eval(layer);
    return layer;
}

tg_layer *tg_onnx_load(tg_context *context, const char *path) {
    if (!tgi_require(context, "onnx_load", "the path", path))
        return NULL;
    tgi_loader loader = {context, path, .arena = {.context = context}};
    tg_scope scope = tg_scope_begin(context);
    bool is_unpacked = unpack(&loader);
    tg_layer *layer = is_unpacked ? import_model(&loader) : NULL;
    tg_scope_end(scope);
    tg_free(loader.functions.buckets);
    tg_free(loader.top.values.buckets);
    tgi_arena_free(&loader.arena);
    if (tgi_loads_well(&loader) || !is_unpacked)
        return layer;
    tg_layer_destroy(layer);
    tgi_error error = tgi_take_error(context);
    tg_fail(context, error.status == TG_ERROR_ARGUMENT ? TG_ERROR_FORMAT : error.status, "%s: %s", path, error.message);
    return NULL;
}
