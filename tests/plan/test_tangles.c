/* A plan gives the bits of its calls on networks drawn at random, in which the CPU's fusions meet each other. */
#include "support/support.h"

enum { MOST_WEIGHTS = 200, DEEPEST = 2, RUNS = 4 };

/* A network that follows from a seed. It makes each weight when it first needs it. */
typedef struct tangle {
    tg_context *context;
    uint64_t seed, draws;
    tg_tensor weights[MOST_WEIGHTS];
    int used, made, calls;
} tangle;

static int64_t pick(tangle *t, int64_t low, int64_t high) {
    return low + (int64_t)(tg_derive_key(t->seed, t->draws++) % (uint64_t)(high - low + 1));
}

static bool one_in(tangle *t, int64_t count) { return pick(t, 1, count) == 1; }

static int64_t pick_channels(tangle *t) {
    static const int64_t counts[] = {3, 8, 16, 16, 20, 24, 32, 32, 48};
    return counts[pick(t, 0, COUNT_OF(counts) - 1)];
}

static tg_tensor weight(tangle *t, tg_dims shape) {
    if (t->used == t->made)
        t->weights[t->made++] = tg_persist(tg_scale(test_randn(t->context, TG_F32, shape), 0.15));
    return t->weights[t->used++];
}

static tg_tensor conv(tangle *t, tg_tensor x, int64_t outputs, int64_t side, int64_t stride, int64_t groups) {
    bool transposed = stride == 1 && one_in(t, 6);
    int64_t inputs = tg_size(x, 1);
    tg_tensor filters =
        weight(t, TG_DIMS(transposed ? inputs : outputs, (transposed ? outputs : inputs) / groups, side, side));
    tg_tensor bias = one_in(t, 2) ? weight(t, TG_DIMS(outputs)) : TG_NONE;
    return (transposed ? tg_conv_transpose : tg_conv)(
        x, filters, bias, TG_CONV(.stride = TG_DIMS(stride), .padding = TG_DIMS(side / 2), .groups = groups));
}

static tg_tensor product_per_cell(tangle *t, tg_tensor x) {
    int64_t inputs = tg_size(x, 1), outputs = pick_channels(t);
    tg_tensor rows = tg_permute(x, TG_DIMS(0, 2, 3, 1));
    rows = one_in(t, 2) ? tg_linear(rows, weight(t, TG_DIMS(outputs, inputs)), TG_NONE, NULL)
                        : tg_matmul(rows, weight(t, TG_DIMS(inputs, outputs)));
    return tg_permute(rows, TG_DIMS(0, 3, 1, 2));
}

static tg_tensor line(tangle *t, tg_tensor x, int depth);

static tg_tensor joined_branches(tangle *t, tg_tensor x, int depth) {
    tg_tensor parts[3];
    size_t count = (size_t)pick(t, 2, 3);
    bool alike = true;
    for (size_t i = 0; i < count; i++) {
        parts[i] = one_in(t, 6) ? x : line(t, x, depth + 1);
        alike = alike && tg_dims_equal(tg_shape(parts[i]), tg_shape(parts[0]));
    }
    /* A branch of another join must keep its cells. */
    return tg_concat(parts, count, alike && !depth ? (int)pick(t, 0, 3) : 1);
}

static tg_tensor layer(tangle *t, tg_tensor x, int64_t first_channels, int depth) {
    int64_t channels = tg_size(x, 1), stride = !depth && one_in(t, 6) ? 2 : 1, kind = pick(t, 0, 11);
    if (kind < 3)
        return conv(t, x, one_in(t, 3) ? first_channels : pick_channels(t), 1, 1, 1);
    if (kind < 6)
        return conv(t, x, channels, 2 * pick(t, 1, 2) + 1, stride, channels);
    if (kind == 6 && channels % 8 == 0)
        return conv(t, x, channels * pick(t, 1, 2), 3, stride, channels / 8);
    if (kind < 8)
        return conv(t, x, one_in(t, 2) ? channels : pick_channels(t), 3, stride, 1);
    return kind == 8 || depth == DEEPEST || channels >= 100 ? product_per_cell(t, x) : joined_branches(t, x, depth);
}

static tg_tensor line(tangle *t, tg_tensor x, int depth) {
    static tg_tensor (*const activations[])(tg_tensor) = {tg_relu, tg_relu6, tg_hardswish,
                                                          tg_silu, tg_tanh,  tg_sigmoid};
    tg_tensor y = x;
    for (int64_t left = pick(t, 1, 4); left && t->used + 2 <= MOST_WEIGHTS; left--) {
        y = layer(t, y, tg_size(x, 1), depth);
        if (tg_dims_equal(tg_shape(x), tg_shape(y)) && one_in(t, 2))
            y = one_in(t, 2) ? tg_add(x, y) : tg_add(y, x);
        if (one_in(t, 2))
            y = activations[pick(t, 0, COUNT_OF(activations) - 1)](y);
    }
    return y;
}

/* The last op keeps the line's value from being the result, which nothing is fused into. */
static tg_tensor forward(void *user, const tg_tensor *inputs) {
    tangle *t = user;
    t->calls++;
    t->draws = 100;
    t->used = 0;
    return tg_neg(line(t, tg_permute(inputs[0], TG_DIMS(0, 3, 1, 2)), 0));
}

static void check_tangle(uint64_t seed) {
    tangle t = {tg_context_create(TG_CONTEXT(.device = "cpu", .threads = 1 + (int)(seed % 2), .strict = seed % 5 == 3)),
                .seed = seed};
    tg_dims shape = {{pick(&t, 1, 3)}, 4};
    shape.at[1] = pick(&t, 1, 16);
    shape.at[2] = pick(&t, 1, 14);
    shape.at[3] = pick_channels(&t);
    tg_step *step = tg_step_create_with(t.context, forward, &t, TG_STEP(.planned = true));
    for (int run = 0; run < RUNS; run++) {
        tg_scope scope = tg_scope_begin(t.context);
        tg_tensor x = test_randn(t.context, TG_F32, shape), want = forward(&t, &x);
        assert_same_bits(tg_step_run(step, &x, 1), want);
        tg_scope_end(scope);
    }
    assert_int_equal(t.calls, RUNS + 2);
    tg_step_destroy(step);
    tg_context_destroy(t.context);
}

static void a_replay_gives_the_bits_of_the_calls(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < trial_count(300); seed++)
        check_tangle(seed);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_replay_gives_the_bits_of_the_calls)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
