#include "session.h"
#include <string.h>

static bool is_odd_one(void) { return below(32) == 31; }

tg_context *some_context(void) { return is_odd_one() ? OR_NULL(now.other) : now.context; }

tg_tensor some_tensor(void) {
    tg_tensor tensor = below(2) ? PICK(now.tensors) : now.last;
    if (!is_odd_one())
        return tensor;
    return ONE_OF(tg_tensor, TG_NONE, tg_poison(now.context), tg_poison(NULL), {now.other, tensor.id},
                  {NULL, tensor.id}, {now.context, 0}, {now.context, tensor.id + 1},
                  {now.context, tensor.id ^ 1ULL << 32}, {now.context, tensor.id | UINT32_MAX});
}

tg_tensor some_optional_tensor(void) { return below(4) < 3 ? TG_NONE : some_tensor(); }

int some_member(int count) { return is_odd_one() ? ONE_OF(int, count, -1, INT32_MAX) : (int)below((uint32_t)count); }

tg_dtype some_dtype(void) { return below(2) ? (tg_dtype)some_member(TG_I64 + 1) : TG_F32; }

int64_t some_integer(void) {
    uint32_t choice = below(16);
    return choice < 15 ? 1 + choice % 4
                       : ONE_OF(int64_t, 0, 0, -1, -2, 8, 17, 33, 255, 65536, INT32_MAX, 1LL << 31, UINT32_MAX,
                                1LL << 32, -(int64_t)UINT32_MAX, INT64_MAX, INT64_MIN);
}

int some_axis(void) { return is_odd_one() ? ONE_OF(int, 7, 8, -9, INT32_MAX, INT32_MIN) : (int)(below(6) + 2) % 6 - 2; }

tg_dims some_list(int usual_count) {
    tg_dims list = {.count = is_odd_one() ? ONE_OF(int, 0, 1, 4, 7, 8, 9, -1, INT32_MAX, INT32_MIN) : usual_count};
    for (int i = 0; i < list.count && i < TG_MAX_RANK; i++)
        list.at[i] = some_integer();
    return list;
}

tg_dims some_optional_list(int usual_count) {
    return below(4) < 3 ? TG_NO_DIMS : some_list(below(2) ? usual_count : 1);
}

tg_optional some_optional(void) { return below(4) < 3 ? (tg_optional){0} : TG_SET(some_real()); }

const char *some_name(void) {
    static char long_name[400];
    memset(long_name, 'n', sizeof long_name - 1);
    return ONE_OF(const char *, "0", "1", "weight", "bias", "running_mean", "random_state", "num_batches_tracked",
                  "0.0", "0.weight", "a/b", "", ".", "%n<\"\xff", long_name, NULL);
}

FILE *some_stream(void) {
    static FILE *sink;
    sink = sink ? sink : fopen("/dev/null", "w");
    return OR_NULL(sink);
}

/* A smaller size is what an older program gives. A larger one would be the caller's fault. */
void *some_options(void *options) {
    size_t *size = options;
    if (is_odd_one())
        *size = ONE_OF(size_t, 0, sizeof(size_t), SIZE_MAX);
    return OR_NULL(options);
}

tg_tensor fitting(tg_tensor like, tg_dims shape) {
    if (below(8) == 7 || !tg_is_valid(like))
        return some_tensor();
    tg_tensor values = tg_uniform(like.context, tg_dtype_of(like), shape, 0, 1, 1);
    return below(2) ? values : tg_set_requires_grad(values, true);
}

static void check_raised(const tg_context *context) { require(tg_error_status(context) != TG_OK); }

tg_tensor keep(tg_tensor made) {
    if (made.id == tg_poison(NULL).id)
        check_raised(made.context);
    else if (tg_is_valid(made))
        now.last = PICK(now.tensors) = made;
    return made;
}

void check_status(tg_context *context, tg_status status) {
    require(context ? status == tg_error_status(context) : status != TG_OK);
}

void *check_made(tg_context *context, void *object) {
    if (!object)
        check_raised(context);
    return object;
}
