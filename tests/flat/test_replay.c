/* Every op's case is recorded through the C API, read as flat nodes, and run again on both levels of the flat ABI. */
#include "core/op_cases.h"
#include "flat_support.h"

enum { MOST_NODES = 32, MOST_NODE_INPUTS = 16 };

typedef struct node {
    uint32_t op, requires_grad, input_count, rank, shape[TG_MAX_RANK], words;
    int32_t dtype;
    int64_t inputs[MOST_NODE_INPUTS], attributes[TG_FLAT_MAX_ATTRIBUTE_WORDS];
    uint64_t value, arguments[MOST_NODE_INPUTS], gradient;
} node;

typedef struct program {
    tg_tape *tape;
    node nodes[MOST_NODES];
    uint32_t count;
} program;

static void read_nodes(tg_context *ctx, program *p) {
    assert_in_range(p->count, 2, MOST_NODES);
    for (uint32_t i = 0; i < p->count; i++) {
        node *n = &p->nodes[i];
        assert_done(
            tg_flat_node(p->tape, i, &n->op, &n->requires_grad, &n->input_count, &n->dtype, &n->rank, n->shape));
        assert_in_range(n->input_count, 0, MOST_NODE_INPUTS);
        assert_done(tg_flat_node_inputs(p->tape, i, n->inputs, n->input_count));
        assert_done(tg_flat_node_attributes(p->tape, i, n->attributes, &n->words));
    }
}

static void check_inference(tg_context *ctx, const program *p, const node *n) {
    int32_t dtypes[MOST_NODE_INPUTS], dtype;
    uint32_t ranks[MOST_NODE_INPUTS], sizes[MOST_NODE_INPUTS * TG_MAX_RANK], used = 0, rank, shape[TG_MAX_RANK];
    for (uint32_t i = 0; i < n->input_count; used += ranks[i++]) {
        const node *input = n->inputs[i] == TG_FLAT_ABSENT ? &(node){.dtype = TG_FLAT_ABSENT} : &p->nodes[n->inputs[i]];
        dtypes[i] = input->dtype;
        ranks[i] = input->rank;
        memcpy(sizes + used, input->shape, input->rank * sizeof *sizes);
    }
    assert_done(
        tg_flat_infer(ctx, n->op, dtypes, ranks, sizes, n->input_count, n->attributes, n->words, &dtype, &rank, shape));
    assert_true(dtype == n->dtype && rank == n->rank);
    assert_memory_equal(shape, n->shape, rank * sizeof *shape);
}

static uint64_t run_nodes(tg_context *ctx, program *p, bool taped) {
    for (uint32_t index = 0; index < p->count; index++) {
        node *n = &p->nodes[index];
        for (uint32_t i = 0; i < n->input_count; i++)
            n->arguments[i] = n->inputs[i] == TG_FLAT_ABSENT ? TG_FLAT_NONE : p->nodes[n->inputs[i]].value;
        if (n->op) {
            check_inference(ctx, p, n);
            assert_done((taped ? tg_flat_apply : tg_flat_forward)(ctx, n->op, n->arguments, n->input_count,
                                                                  n->attributes, n->words, &n->value));
        } else {
            assert_done(tg_flat_node_value(p->tape, index, &n->value));
            assert_done(tg_flat_leaf(ctx, n->value, taped && n->requires_grad, &n->value));
        }
    }
    return p->nodes[p->count - 1].value;
}

/* Backward as a frontend that owns its tape does it. */
static void pull_back(tg_context *ctx, program *p, uint64_t cotangent) {
    p->nodes[p->count - 1].gradient = cotangent;
    for (uint32_t index = p->count; index--;) {
        const node *n = &p->nodes[index];
        uint64_t parts[MOST_NODE_INPUTS] = {0};
        if (n->op && n->gradient)
            assert_done(tg_flat_vjp(ctx, n->op, n->arguments, n->input_count, n->attributes, n->words, n->gradient,
                                    NULL, parts));
        for (uint32_t i = 0; i < n->input_count; i++) {
            uint64_t *sum = parts[i] ? &p->nodes[n->inputs[i]].gradient : NULL;
            if (sum && *sum)
                assert_done(tg_flat_forward(ctx, op_named("add"), IDS(*sum, parts[i]), NO_WORDS, sum));
            else if (sum)
                *sum = parts[i];
        }
    }
}

static void check_case(void **state) {
    const op_case *which = *state;
    tg_context *ctx = test_context(NULL);
    tg_tensor inputs[MOST_INPUTS];
    make_inputs(ctx, which, TG_F32, inputs);
    program p = {0};
    assert_done(tg_flat_record_begin(ctx));
    tg_tensor expected = which->call(NULL, inputs);
    assert_ok(ctx);
    assert_done(tg_flat_record_end(ctx, expected.id, &p.tape, &p.count));
    read_nodes(ctx, &p);
    assert_same_bits(as_tensor(ctx, run_nodes(ctx, &p, false)), expected);
    tg_tensor cotangent = which->has_gradient ? test_randn(ctx, tg_dtype_of(expected), tg_shape(expected)) : TG_NONE;
    pull_back(ctx, &p, cotangent.id);
    uint64_t root = run_nodes(ctx, &p, true), gradient, compared = 0;
    assert_same_bits(as_tensor(ctx, root), expected);
    if (which->has_gradient)
        assert_done(tg_flat_backward(ctx, root, cotangent.id, 0));
    for (const node *n = p.nodes; n < p.nodes + p.count; n++) {
        if (n->op || !n->requires_grad || !which->has_gradient)
            continue;
        assert_done(tg_flat_grad(ctx, n->value, &gradient));
        tg_tensor taped = as_tensor(ctx, gradient);
        assert_same_bits(n->gradient ? as_tensor(ctx, n->gradient) : tg_full_like(taped, 0), taped);
        compared += n->gradient != TG_FLAT_NONE;
    }
    assert_int_equal(compared > 0, which->has_gradient);
    tg_flat_tape_destroy(p.tape);
    tg_flat_destroy(ctx);
}

int main(void) {
    struct CMUnitTest tests[op_case_count];
    for (size_t i = 0; i < op_case_count; i++)
        tests[i] = (struct CMUnitTest){op_cases[i].name, check_case, NULL, NULL, (void *)&op_cases[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
