/* Finds ops by ID and by name. */
#include "ops/ops.h"

static const tgi_op leaf = {.id = 0, .name = "leaf"};

static const tgi_op *const table[] = {
    &leaf,
#define COMPARISON(id, name) [id] = &tgi_op_##name.op,
#define UNARY(id, name, ...) COMPARISON(id, name)
#define UNARY_WITH(id, name, ...) COMPARISON(id, name)
#define BINARY(id, name, ...) COMPARISON(id, name)
#include "math/elementwise_list.h"
#define OP(id, name) [id] = &tgi_op_##name,
#include "ops/op_list.h"
};

enum {
    LISTED_leaf,
#define COMPARISON(id, name) LISTED_##name,
#define UNARY(id, name, ...) COMPARISON(id, name)
#define UNARY_WITH(id, name, ...) COMPARISON(id, name)
#define BINARY(id, name, ...) COMPARISON(id, name)
#include "math/elementwise_list.h"
#define OP(id, name) LISTED_##name,
#include "ops/op_list.h"
    OP_COUNT
};

_Static_assert(sizeof table == OP_COUNT * sizeof(const tgi_op *), "a new op takes the next free ID");

int tg_op_count(void) { return OP_COUNT; }

const tgi_op *tgi_op_by_id(int64_t id) { return id >= 0 && id < OP_COUNT ? table[id] : NULL; }

const char *tg_op_name(int id) { return tgi_op_by_id(id) ? table[id]->name : NULL; }

int tg_op_id(const char *name) {
    for (int id = 0; name && id < OP_COUNT; id++)
        if (strcmp(table[id]->name, name) == 0)
            return id;
    return -1;
}

tg_tensor tg_apply(tg_context *context, const char *op, const tg_tensor *inputs, size_t input_count,
                   const tg_attribute *attributes, size_t attribute_count) {
    context = context ? context : tgi_context_of(inputs, input_count);
    int id = tg_op_id(op);
    if (!tgi_enter(context, id > 0 ? table[id]->name : "apply"))
        return tg_poison(context);
    if (id == 0)
        tgi_refuse(context, "a leaf is not computed; make it with a constructor such as tg_from_host");
    if (id < 0)
        tgi_refuse(context, "unknown op \"%.100s\"", op ? op : "");
    void *imported = id > 0 ? tgi_take(context, table[id]->attributes_size) : NULL;
    tg_tensor result = tg_poison(context);
    if (imported && tgi_import_attributes(context, table[id], attributes, attribute_count, imported))
        result = tgi_apply(context, table[id], inputs, input_count, imported);
    tgi_give_back(context, imported);
    return result;
}
