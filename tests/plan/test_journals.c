/* The CPU's journals fuse what they should, share an arena, and give the bits of the same calls. */
#include "cpu/journal/journal.h"
#include "runtime/context.h"
#include "support/support.h"

enum { MOST_WEIGHTS = 32, RUNS = 5 };

/* A network whose sizes follow from a seed. It makes each weight when it first needs it. */
typedef struct network {
    tg_context *context;
    uint64_t seed, draws;
    tg_tensor weights[MOST_WEIGHTS];
    int used, made, calls;
} network;

static struct replayed {
    uint32_t replays, fused, chains, jobs;
    uint64_t arena_bytes;
} last;

static tg_status counting_replay(tgi_backend *backend, tgi_journal *journal) {
    last = (struct replayed){last.replays + 1, .arena_bytes = journal->arena ? tgi_block_size(journal->arena) : 0};
    for (uint32_t i = 0; i < journal->note_count; i++) {
        last.fused += journal->notes[i].is_done_elsewhere;
        last.chains += journal->notes[i].chain != NULL;
        last.jobs += journal->notes[i].job && journal->notes[i].weight;
    }
    return tgi_journal_replay(backend, journal);
}

static int64_t pick(network *n, int64_t low, int64_t high) {
    return low + (int64_t)(tg_derive_key(n->seed, n->draws++) % (uint64_t)(high - low + 1));
}

static tg_tensor weight(network *n, tg_dims shape) {
    if (n->used == n->made) {
        tg_tensor values = test_randn(n->context, TG_F32, shape);
        n->weights[n->made++] = tg_persist(tg_scale(values, 0.25));
    }
    return n->weights[n->used++];
}

static tg_tensor activated(network *n, tg_tensor x) {
    static tg_tensor (*const ops[])(tg_tensor) = {tg_relu, tg_relu6, tg_hardswish, tg_silu, tg_gelu_erf, tg_tanh};
    tg_tensor y = ops[pick(n, 0, COUNT_OF(ops) - 1)](x);
    tg_release(x);
    return y;
}

static tg_tensor conv(network *n, tg_tensor x, int64_t outputs, int64_t side, int64_t stride, int64_t groups) {
    tg_tensor filters = weight(n, TG_DIMS(outputs, tg_shape(x).at[1] / groups, side, side));
    tg_tensor bias = pick(n, 0, 1) ? weight(n, TG_DIMS(outputs)) : TG_NONE;
    return tg_conv(x, filters, bias,
                   TG_CONV(.stride = TG_DIMS(stride), .padding = TG_DIMS(side / 2), .groups = groups));
}

static tg_tensor inverted_residual(network *n, tg_tensor x) {
    int64_t wide = 32 * pick(n, 1, 2), stride = pick(n, 1, 2), groups = pick(n, 0, 2) ? wide : wide / 16;
    tg_tensor y = activated(n, conv(n, x, wide, 1, 1, 1));
    y = activated(n, conv(n, y, wide, groups == wide ? 2 * pick(n, 1, 2) + 1 : 3, stride, groups));
    y = conv(n, y, tg_shape(x).at[1], 1, 1, 1);
    return stride == 1 ? tg_add(x, y) : y;
}

static tg_tensor separable(network *n, tg_tensor x) {
    tg_tensor wide = conv(n, x, pick(n, 16, 41), 3, 1, 1);
    int64_t channels = tg_shape(wide).at[1];
    tg_tensor mixed = activated(n, conv(n, wide, channels, 2 * pick(n, 1, 3) + 1, 1, channels));
    return conv(n, mixed, pick(n, 9, 30), 1, 1, 1);
}

static tg_tensor residual(network *n, tg_tensor x) {
    tg_tensor y = activated(n, conv(n, x, pick(n, 12, 30), 3, 1, 1));
    return activated(n, tg_add(conv(n, y, tg_shape(x).at[1], 3, 1, 1), x));
}

static tg_tensor fire(network *n, tg_tensor x) {
    tg_tensor parts[3];
    for (int i = 0; i < 3; i++)
        parts[i] = activated(n, conv(n, x, pick(n, 9, 30), i == 1 ? 3 : 1, 1, 1));
    return conv(n, tg_concat(parts, 3, 1), 9, 1, 2, 1);
}

/* A chain writes into the concatenation, from its depthwise convolution or from its projection. */
static tg_tensor branches(network *n, tg_tensor x) {
    int64_t wide = 32 * pick(n, 1, 2), groups = pick(n, 0, 2) ? wide : wide / 16, first = pick(n, 0, 1);
    tg_tensor parts[2];
    parts[first] = activated(n, conv(n, conv(n, x, wide, 1, 1, 1), wide, 3, 1, groups));
    tg_tensor mixed = conv(n, conv(n, x, wide, 1, 1, 1), wide, 3, 1, wide);
    parts[1 - first] = conv(n, mixed, pick(n, 9, 30), 1, 1, 1);
    return conv(n, tg_concat(parts, 2, 1), 9, 1, 1, 1);
}

/* Each of these values has a second reader, or is written over what a fill has left. */
static tg_tensor unfusable(network *n, tg_tensor x) {
    tg_tensor y = conv(n, x, pick(n, 9, 30), 1, 1, 1), z = conv(n, x, tg_shape(y).at[1], 1, 1, 1);
    tg_tensor twice = tg_add(z, z), gated = tg_mul(tg_relu(y), y);
    tg_tensor padded = tg_pad(conv(n, x, tg_shape(y).at[1], 1, 1, 1), TG_DIMS(2, 0, 0), TG_DIMS(1, 0, 0));
    return tg_concat((tg_tensor[]){tg_sub(twice, gated), padded}, 2, 1);
}

static tg_tensor dense(network *n, tg_tensor x) {
    tg_tensor rows = tg_reshape(x, TG_DIMS(-1, tg_shape(x).at[3]));
    int64_t width = pick(n, 520, 600);
    tg_tensor wide = activated(n, tg_linear(rows, weight(n, TG_DIMS(width, tg_shape(x).at[3])), TG_NONE, NULL));
    return tg_matmul(wide, weight(n, TG_DIMS(width, 5)));
}

static tg_tensor long_line(network *n, tg_tensor x) {
    (void)n;
    tg_tensor y = tg_sin(x);
    for (int i = 0; i < 20; i++) {
        tg_tensor next = tg_sin(y);
        tg_release(y);
        y = next;
    }
    return y;
}

typedef struct family {
    tg_tensor (*forward)(network *n, tg_tensor x);
    uint32_t least_fused, most_fused, chains, jobs;
} family;

static const family *running;

static tg_tensor forward(void *user, const tg_tensor *inputs) {
    network *n = user;
    n->calls++;
    n->draws = 100;
    n->used = 0;
    /* As a network's first layer leaves it. */
    tg_tensor x = tg_permute(inputs[0], TG_DIMS(0, 3, 1, 2));
    return running->forward(n, x);
}

static void check_network(uint64_t seed) {
    network n = {
        tg_context_create(TG_CONTEXT(.device = "cpu", .threads = 1 + (int)(seed % 3), .strict = seed % 4 == 3)),
        .seed = seed};
    n.context->backend->replay = counting_replay;
    last.replays = 0;
    tg_dims shape = {{pick(&n, 1, 2)}, 4};
    shape.at[1] = pick(&n, 36, 40);
    shape.at[2] = pick(&n, 3, 20);
    shape.at[3] = pick(&n, 9, 20);
    tg_step *step = tg_step_create_with(n.context, forward, &n, TG_STEP(.planned = true));
    for (int run = 0; run < RUNS; run++) {
        tg_scope scope = tg_scope_begin(n.context);
        tg_tensor x = test_randn(n.context, TG_F32, shape);
        if (run == RUNS - 2) /* Winograd must then give way. */
            x = tg_div(x, tg_lt(x, tg_scalar(n.context, TG_F32, 3)));
        if (run == RUNS - 1 && n.made)
            tg_assign(n.weights[seed % (uint64_t)n.made], tg_scale(n.weights[seed % (uint64_t)n.made], -0.5));
        tg_tensor want = forward(&n, &x), got = tg_step_run(step, &x, 1);
        assert_close(got, want, 0);
        if (run != RUNS - 2)
            assert_same_bits(got, want);
        tg_scope_end(scope);
    }
    assert_int_equal(last.replays, RUNS - 2);
    assert_int_equal(n.calls, RUNS + 2);
    assert_in_range(last.fused, running->least_fused, running->most_fused);
    assert_int_equal(last.jobs, running->jobs);
    assert_true(last.chains == running->chains || n.context->strict);
    if (running->forward == long_line)
        assert_in_range(last.arena_bytes, 1, 3 * sizeof(float) * tgi_count_of(&shape));
    tg_step_destroy(step);
    tg_context_destroy(n.context);
}

static void check_family(void **state) {
    running = *state;
    for (uint64_t seed = 0; seed < trial_count(16); seed++)
        check_network(seed);
}

static tg_tensor fickle(void *user, const tg_tensor *inputs) {
    int *calls = user;
    tg_tensor early = tg_sin(inputs[0]), late = tg_cos(early);
    if (++*calls % 2) /* The rehearsal's place for it is not free in the next run. */
        tg_release(early);
    tg_tensor sum = tg_add(tg_exp(late), tg_neg(late));
    return *calls % 2 ? tg_add(sum, tg_sin(inputs[0])) : tg_add(sum, early);
}

static void work_that_leaves_its_rehearsal_stays_right(void **state) {
    tg_context *context = *state;
    int calls = 0, own_calls = 0;
    tg_step *step = tg_step_create_with(context, fickle, &calls, TG_STEP(.planned = true));
    for (int run = 0; run < 12; run++) {
        tg_tensor x = test_randn(context, TG_F32, TG_DIMS(100));
        assert_same_bits(tg_step_run(step, &x, 1), fickle(&own_calls, &x));
    }
    tg_step_destroy(step);
}

#define FAMILY(forward, ...)                                                                                           \
    {                                                                                                                  \
#forward, check_family, .initial_state = &(family) { forward, __VA_ARGS__ }                                    \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        FAMILY(inverted_residual, 2, 5, 1, 3),
        FAMILY(separable, 2, 2, 1, 3),
        FAMILY(residual, 3, 3, 0, 2),
        FAMILY(fire, 6, 6, 0, 4),
        FAMILY(branches, 5, 6, 2, 6),
        FAMILY(unfusable, 0, 0, 0, 3),
        FAMILY(dense, 1, 1, 0, 2),
        FAMILY(long_line, 0, 0, 0, 0),
        CONTEXT_TEST(work_that_leaves_its_rehearsal_stays_right),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
