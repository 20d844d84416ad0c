/* A moving average of weights. Its count of updates is a tensor, so that a captured step can advance it. */
#include "nn/support.h"
#include "runtime/client/description.h"
#include "runtime/client/options.h"
#include "runtime/client/status.h"

#include <tapegrad/ema.h>

typedef struct member {
    const char *name;
    tg_tensor weight, average;
    bool is_buffer;
    tg_tensor spare; /* An update's change, or the weight that is set aside while the average is applied. */
} member;

struct tg_ema {
    tg_context *context;
    tg_state_dict *model; /* It holds the names. */
    double decay;
    bool warm_up, uniform, is_applied;
    tg_tensor updates;
    size_t count;
    member members[];
};

static void add_members(tg_ema *ema) {
    for (size_t i = 0; i < ema->model->count; i++) {
        const tg_state_entry *entry = &ema->model->entries[i];
        tg_dtype dtype = tg_dtype_of(entry->tensor);
        if (dtype == TG_I64 || tg_is_read_only(entry->tensor))
            continue;
        tg_tensor zeros = tg_zeros(ema->context, tgi_is_16_bit(dtype) ? TG_F32 : dtype, tg_shape(entry->tensor));
        ema->members[ema->count++] = (member){entry->name, entry->tensor, .average = tg_persist(zeros),
                                              .is_buffer = entry->role != TG_STATE_PARAMETER};
    }
}

tg_ema *tg_ema_create(const tg_layer *model, const tg_ema_options *options) {
    tg_context *context = tg_layer_context(model);
    tg_ema_options given;
    if (!model || !tgi_read_options(context, "ema_create", &given, sizeof given, options))
        return NULL;
    double decay = tgi_value_or(given.decay, 0.999);
    tgi_require_range(context, decay >= 0 && decay < 1, "ema_create: decay", decay, "in [0, 1)");
    if (given.uniform && (given.warm_up || tgi_is_set(given.decay)))
        tg_fail(context, TG_ERROR_ARGUMENT, "ema_create: a uniform average has no decay and no warm_up");
    tg_state_dict *dict = tg_layer_state_dict(model);
    tg_ema *ema = dict ? tg_allocate(context, 1, sizeof *ema + dict->count * sizeof(member)) : NULL;
    if (!ema) {
        tg_free(dict);
        return NULL;
    }
    *ema = (tg_ema){context,       dict,          decay,
                    given.warm_up, given.uniform, .updates = tg_persist(tg_scalar(context, TG_I64, 0))};
    add_members(ema);
    if (tg_error_status(context) == TG_OK)
        return ema;
    tg_ema_destroy(ema);
    return NULL;
}

static bool is_ready(const tg_ema *ema, const char *caller, bool must_be_applied) {
    if (!ema)
        return false;
    if (ema->is_applied != must_be_applied)
        tg_fail(ema->context, TG_ERROR_STATE, "%s: the model holds %s", caller,
                ema->is_applied ? "the average; call tg_ema_restore() first" : "its own weights");
    for (const member *each = ema->members; each < ema->members + ema->count; each++)
        if (!tg_is_valid(each->weight))
            tg_fail(
                ema->context, TG_ERROR_HANDLE,
                "%s: \"%s\" is stale: its layer was converted, replaced or destroyed; create the average afterwards",
                caller, each->name);
    return tg_error_status(ema->context) == TG_OK;
}

/* The present weights' share in the next update, as an f64 scalar. */
static tg_tensor next_share(const tg_ema *ema) {
    tg_tensor updates = tg_cast(ema->updates, TG_F64);
    if (ema->uniform)
        return tg_inv(tg_shift(updates, 1));
    tg_tensor share = tg_full_like(updates, 1 - ema->decay);
    if (ema->warm_up)
        share = tg_max(share, tg_scale(tg_inv(tg_shift(updates, 10)), 9));
    return tg_where(updates, share, tg_full_like(share, 1));
}

/* Adding a share of the difference keeps the average of a frozen weight exact. */
tg_status tg_ema_update(tg_ema *ema) {
    if (!is_ready(ema, "ema_update", false))
        return tgi_object_status(tg_ema_context(ema));
    tg_scope scope = tg_no_grad_begin(ema->context);
    tg_tensor share = next_share(ema), narrow_share = tg_cast(share, TG_F32);
    member *end = ema->members + ema->count;
    for (member *each = ema->members; each < end; each++) {
        tg_scope inner = tg_scope_begin(ema->context);
        tg_dtype dtype = tg_dtype_of(each->average);
        tg_tensor weight = tgi_as_dtype(each->weight, dtype), difference = tg_sub(weight, each->average);
        if (each->is_buffer) /* A mask holds infinities, whose difference is NaN. */
            difference = tg_where(tg_eq(weight, each->average), tg_full_like(difference, 0), difference);
        each->spare = tg_keep(tg_mul(difference, dtype == TG_F64 ? share : narrow_share));
        tg_scope_end(inner);
    }
    for (member *each = ema->members; each < end; each++)
        tg_blend(each->average, 1, each->spare, 1);
    tg_increment(ema->updates, 1);
    tg_scope_end(scope);
    return tg_error_status(ema->context);
}

static void set_applied(tg_ema *ema, bool applied) {
    for (member *each = ema->members; each < ema->members + ema->count; each++) {
        if (applied)
            tg_persist(each->spare);
        else
            tg_disown(each->spare);
    }
    ema->is_applied = applied;
    tg_invalidate_steps(ema->context); /* A replay would update the average unrefused. */
}

tg_status tg_ema_apply(tg_ema *ema) {
    if (!is_ready(ema, "ema_apply", false))
        return tgi_object_status(tg_ema_context(ema));
    if (tg_item(ema->updates) == 0)
        return tg_fail(ema->context, TG_ERROR_STATE, "ema_apply: the average has had no update yet");
    tg_scope scope = tg_no_grad_begin(ema->context);
    member *end = ema->members + ema->count;
    for (member *each = ema->members; each < end; each++)
        each->spare = tg_copy_to(ema->context, each->weight);
    for (member *each = ema->members; each < end; each++)
        tg_assign(each->weight, each->average);
    if (tg_error_status(ema->context) == TG_OK)
        set_applied(ema, true);
    tg_scope_end(scope);
    return tg_error_status(ema->context);
}

tg_status tg_ema_restore(tg_ema *ema) {
    if (!is_ready(ema, "ema_restore", true))
        return tgi_object_status(tg_ema_context(ema));
    for (member *each = ema->members; each < ema->members + ema->count; each++)
        tg_assign(each->weight, each->spare);
    if (tg_error_status(ema->context) == TG_OK)
        set_applied(ema, false);
    return tg_error_status(ema->context);
}

bool tg_ema_is_applied(const tg_ema *ema) { return ema && ema->is_applied; }

tg_context *tg_ema_context(const tg_ema *ema) { return ema ? ema->context : NULL; }

tg_description tg_ema_description(const tg_ema *ema) {
    tg_description description = {""};
    if (!ema)
        return description;
    tgi_describe(&description, "ema");
    tgi_describe_flag(&description, "uniform", ema->uniform);
    if (!ema->uniform)
        tgi_describe_number(&description, "decay", ema->decay);
    tgi_describe_flag(&description, "warm_up", ema->warm_up);
    return description;
}

static void list_state(tgi_dict_builder *builder, const void *owner) {
    const tg_ema *ema = owner;
    tgi_dict_add(builder, ema->updates, TG_STATE_BUFFER, "updates");
    for (const member *each = ema->members; each < ema->members + ema->count; each++)
        tgi_dict_add(builder, each->average, TG_STATE_BUFFER, "average.%s", each->name);
}

tg_state_dict *tg_ema_state_dict(const tg_ema *ema) {
    return ema ? tgi_dict_build(ema->context, list_state, ema) : NULL;
}

void tg_ema_destroy(tg_ema *ema) {
    if (!ema)
        return;
    if (ema->is_applied)
        set_applied(ema, false);
    for (size_t i = 0; i < ema->count; i++)
        tg_disown(ema->members[i].average);
    tg_disown(ema->updates);
    tg_free(ema->model);
    tg_free(ema);
}
