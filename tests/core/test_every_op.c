/* What holds for every op. Each case of op_case_list.h runs each property, as the test "case: property". */
#include "counting_allocator.h"
#include "op_cases.h"
#include "tape/op.h"

/* One forward and backward of a case. */
typedef struct trial {
    const op_case *which;
    size_t count;
    tg_tensor inputs[MOST_INPUTS], output;
} trial;

static trial prepared(tg_context *ctx, const op_case *which, tg_dtype dtype) {
    trial made = {.which = which};
    made.count = make_inputs(ctx, which, dtype, made.inputs);
    return made;
}

static tg_status run_backward(tg_tensor output, bool keep_graph) {
    if (!tg_requires_grad(output))
        return tg_error_status(output.context);
    tg_tensor cotangent = tg_cast(tg_randn(output.context, TG_BF16, tg_shape(output), 99), tg_dtype_of(output));
    return tg_backward_with(output, TG_BACKWARD(.cotangent = cotangent, .keep_graph = keep_graph));
}

static trial completed(trial run) {
    run.output = run.which->call(NULL, run.inputs);
    run_backward(run.output, false);
    return run;
}

static void assert_same_gradient(tg_tensor leaf, tg_tensor reference) {
    assert_int_equal(tg_has_grad(leaf), tg_has_grad(reference));
    if (tg_has_grad(reference))
        assert_same_bits(tg_grad(leaf), tg_grad(reference));
}

static void assert_same_trial(trial got, trial want) {
    assert_same_bits(got.output, want.output);
    for (size_t i = 0; i < want.count; i++) {
        assert_same_bits(got.inputs[i], want.inputs[i]);
        assert_same_gradient(got.inputs[i], want.inputs[i]);
    }
}

static void matches_finite_differences(tg_context *ctx, const op_case *which) {
    trial run = prepared(ctx, which, TG_F64);
    assert_int_equal(tg_requires_grad(which->call(NULL, run.inputs)), which->has_gradient);
    if (which->has_gradient)
        tg_gradcheck(which->call, NULL, run.inputs, run.count,
                     TG_GRADCHECK(.absolute_tolerance = TG_SET(1e-7), .relative_tolerance = TG_SET(1e-6)));
    assert_ok(ctx);
}

static void is_near_f64_in_narrower_dtypes(tg_context *ctx, const op_case *which) {
    const double tolerances[] = {[TG_F32] = 1e-5, [TG_F16] = 1e-2, [TG_BF16] = 8e-2};
    const tg_dtype narrower[] = {TG_F32, TG_F16, TG_BF16};
    for (const tg_dtype *dtype = narrower; dtype < narrower + COUNT_OF(narrower); dtype++) {
        trial got = prepared(ctx, which, *dtype), want = prepared(ctx, which, TG_F64);
        for (size_t i = 0; i < got.count; i++)
            tg_assign(want.inputs[i], got.inputs[i]);
        got = completed(got);
        want = completed(want);
        assert_close(got.output, want.output, tolerances[*dtype]);
        for (size_t i = 0; i < got.count; i++)
            if (tg_has_grad(want.inputs[i]))
                assert_close(tg_grad(got.inputs[i]), tg_grad(want.inputs[i]), tolerances[*dtype]);
    }
}

/* The identity, which stores its result and its gradient with given axes innermost. */
typedef struct orders {
    int value, gradient;
} orders;

static tgi_buffer *reorder_forward(tgi_call *call) {
    return tgi_clone(call->context, call->inputs[0], call->dtype, ((const orders *)call->attributes)->value);
}

static void reorder_vjp(tgi_vjp *vjp) {
    tgi_give(vjp, 0, tgi_clone(vjp->context, vjp->g, vjp->dtype, ((const orders *)vjp->attributes)->gradient));
}

static tg_tensor reordered(tg_tensor x, orders wanted) {
    static const tgi_op reorder = {.name = "reorder",
                                   .inputs = {"x"},
                                   .required_inputs = 1,
                                   .takes_i64 = true,
                                   .attributes_size = sizeof(orders),
                                   .forward = reorder_forward,
                                   .vjp = reorder_vjp};
    return tgi_apply(NULL, &reorder, &x, 1, &wanted);
}

/* `moved` has a bit for each input, and one above them for the cotangent. */
static trial completed_in_order(trial run, int last_axis, unsigned moved) {
    tg_tensor inputs[MOST_INPUTS];
    for (size_t i = 0; i < run.count; i++) {
        bool moves = moved >> i & 1 && tg_rank(run.inputs[i]) > 1;
        inputs[i] = moves ? reordered(run.inputs[i], (orders){last_axis, TGI_PLAIN}) : run.inputs[i];
    }
    orders of_cotangent = {TGI_PLAIN, moved >> run.count & 1 ? last_axis : TGI_PLAIN};
    run.output = reordered(run.which->call(NULL, inputs), of_cotangent);
    run_backward(run.output, false);
    return run;
}

static void ignores_the_order_in_memory(tg_context *ctx, const op_case *which) {
    for (tg_dtype dtype = TG_F32; dtype <= TG_F16; dtype++) {
        trial want = completed(prepared(ctx, which, dtype));
        for (int last_axis = 0; last_axis < 3; last_axis++) {
            for (size_t lone = 0; lone <= want.count + 1; lone++) {
                tg_scope scope = tg_scope_begin(ctx);
                unsigned moved = lone <= want.count ? 1U << lone : ~0U;
                assert_same_trial(completed_in_order(prepared(ctx, which, dtype), last_axis, moved), want);
                tg_scope_end(scope);
            }
        }
    }
}

static void gives_each_gradient_alone(tg_context *ctx, const op_case *which) {
    trial want = completed(prepared(ctx, which, TG_F32));
    for (size_t needed = 0; needed <= want.count; needed++) {
        trial got = prepared(ctx, which, TG_F32);
        for (size_t i = 0; i < got.count; i++)
            if (i != needed)
                tg_set_requires_grad(got.inputs[i], false);
        assert_same_bits(completed(got).output, want.output);
        if (needed < want.count)
            assert_same_gradient(got.inputs[needed], want.inputs[needed]);
    }
}

static void can_go_backward_twice(tg_context *ctx, const op_case *which) {
    trial run = prepared(ctx, which, TG_F32);
    run.output = which->call(NULL, run.inputs);
    run_backward(run.output, true);
    for (size_t i = 0; i < run.count; i++)
        tg_zero_grad(run.inputs[i]);
    run_backward(run.output, false);
    assert_same_trial(run, completed(prepared(ctx, which, TG_F32)));
}

static void gives_no_wrong_gradient_after_a_write(tg_context *ctx, const op_case *which) {
    trial want = completed(prepared(ctx, which, TG_F32));
    for (size_t written = 0; written <= want.count; written++) {
        trial run = prepared(ctx, which, TG_F32);
        run.output = which->call(NULL, run.inputs);
        assert_int_equal(tg_fill(written < run.count ? run.inputs[written] : tg_detach(run.output), 0), TG_OK);
        if (run_backward(run.output, false) != TG_OK) {
            assert_error(ctx, TG_ERROR_STATE, "changed in place");
            continue;
        }
        for (size_t i = 0; i < run.count; i++)
            assert_same_gradient(run.inputs[i], want.inputs[i]);
    }
}

static tg_tape *tape_of(trial *run) {
    tg_context *ctx = run->inputs[0].context;
    tg_record_begin(ctx);
    run->output = run->which->call(NULL, run->inputs);
    tg_tape *tape = tg_record_end(ctx, run->output);
    assert_ok(ctx);
    return tape;
}

static tg_tensor replayed(const tg_tape *tape) {
    tg_tensor values[16] = {0}, inputs[16];
    size_t length = tg_tape_node_count(tape);
    assert_in_range(length, 1, COUNT_OF(values));
    for (size_t at = 0; at < length; at++) {
        tg_tape_node node;
        tg_tape_describe(tape, at, &node);
        for (size_t i = 0; i < node.input_count; i++)
            inputs[i] = node.inputs[i] < 0 ? TG_NONE : values[node.inputs[i]];
        values[at] = node.op_id ? tg_apply(tg_tape_context(tape), node.op, inputs, node.input_count, node.attributes,
                                           node.attribute_count)
                                : tg_set_requires_grad(tg_tape_node_value(tape, at), node.requires_grad);
        assert_int_equal(tg_requires_grad(values[at]), node.requires_grad);
    }
    return values[length - 1];
}

static void replays_from_its_tape(tg_context *ctx, const op_case *which) {
    trial run = prepared(ctx, which, TG_F32);
    tg_tape *tape = tape_of(&run);
    assert_same_bits(replayed(tape), run.output);
    tg_tape_destroy(tape);
}

static void survives_each_failed_allocation(tg_context *reference, const op_case *which) {
    trial want = completed(prepared(reference, which, TG_F16));
    bool failed = true;
    for (size_t granted = 0; failed; granted++) {
        ledger accounts = {0};
        tg_context *ctx = test_context(TG_CONTEXT(.allocator = counting_allocator(&accounts)));
        trial run = prepared(ctx, which, TG_F16);
        tg_empty_cache(ctx);
        accounts.dry_from = accounts.calls + granted + 1;
        run = completed(run);
        accounts.dry_from = 0;
        failed = tg_error_status(ctx) != TG_OK;
        if (failed) {
            assert_error(ctx, TG_ERROR_MEMORY, "memory");
            run = completed(run);
        }
        assert_same_bits(run.output, want.output);
        for (size_t i = 0; i < run.count; i++)
            assert_same_gradient(run.inputs[i], want.inputs[i]);
        tg_context_destroy(ctx);
        assert_int_equal(accounts.live_blocks, 0);
    }
}

static void assert_works_or_refuses(tg_context *ctx, const op_case *which) {
    tg_scope scope = tg_scope_begin(ctx);
    trial run = prepared(ctx, which, TG_F32);
    assert_ok(ctx);
    run.output = which->call(NULL, run.inputs);
    if (tg_synchronize(ctx) != TG_OK)
        assert_error(ctx, TG_ERROR_ARGUMENT, ": ");
    else
        run_backward(run.output, false);
    assert_ok(ctx);
    tg_scope_end(scope);
}

static void takes_or_refuses_empty_axes(tg_context *ctx, const op_case *which) {
    for (int64_t length = 1; length <= 5; length++) {
        op_case emptied = *which;
        for (case_input *input = emptied.inputs; input < emptied.inputs + MOST_INPUTS; input++)
            for (int axis = 0; axis < input->shape.count; axis++)
                input->shape.at[axis] *= input->shape.at[axis] != length;
        assert_works_or_refuses(ctx, &emptied);
    }
}

static void takes_or_refuses_any_odd_input(tg_context *ctx, const op_case *which) {
    for (size_t odd = 0; odd < MOST_INPUTS && which->inputs[odd].kind != NO_INPUT; odd++) {
        const case_input usual = which->inputs[odd];
        op_case changed = *which;
        case_input *input = &changed.inputs[odd];
        for (input->shape.count = 0; input->shape.count <= TG_MAX_RANK; input->shape.count++) {
            for (int axis = usual.shape.count; axis < input->shape.count; axis++)
                input->shape.at[axis] = 1;
            assert_works_or_refuses(ctx, &changed);
        }
        for (int axis = 0; axis < usual.shape.count; axis++) {
            for (int64_t length = 0; length < 8; length += 1 + length * 5) {
                *input = usual;
                input->shape.at[axis] = length;
                assert_works_or_refuses(ctx, &changed);
            }
        }
        *input = (case_input){usual.kind == INDEX_INPUT ? REAL_INPUT : INDEX_INPUT, 2, usual.shape};
        assert_works_or_refuses(ctx, &changed);
    }
}

typedef struct property {
    const char *name;
    void (*check)(tg_context *ctx, const op_case *which);
} property;

#define PROPERTY(check)                                                                                                \
    { #check, check }
static const property properties[] = {
    PROPERTY(matches_finite_differences),  PROPERTY(is_near_f64_in_narrower_dtypes),
    PROPERTY(ignores_the_order_in_memory), PROPERTY(gives_each_gradient_alone),
    PROPERTY(can_go_backward_twice),       PROPERTY(gives_no_wrong_gradient_after_a_write),
    PROPERTY(replays_from_its_tape),       PROPERTY(survives_each_failed_allocation),
    PROPERTY(takes_or_refuses_empty_axes), PROPERTY(takes_or_refuses_any_odd_input),
};

static void no_op_is_left_out(void **state) {
    bool *seen = calloc((size_t)tg_op_count(), sizeof *seen);
    for (const op_case *which = op_cases; which < op_cases + op_case_count; which++) {
        trial run = prepared(*state, which, TG_F64);
        tg_tape *tape = tape_of(&run);
        tg_tape_node root;
        tg_tape_describe(tape, tg_tape_node_count(tape) - 1, &root);
        seen[root.op_id] = true;
        tg_tape_destroy(tape);
    }
    for (int id = 1; id < tg_op_count(); id++)
        if (!seen[id])
            fail_msg("op_case_list.h has no case for %s", tg_op_name(id));
    free(seen);
}

typedef struct pairing {
    char name[96];
    const op_case *which;
    const property *property;
} pairing;

static void check_pairing(void **state) {
    const pairing *pair = *state;
    tg_context *ctx = test_context(NULL);
    pair->property->check(ctx, pair->which);
    assert_ok(ctx);
    tg_context_destroy(ctx);
}

/* An argument chooses tests by a pattern, such as 'conv*'. */
int main(int argc, char **argv) {
    size_t count = op_case_count * COUNT_OF(properties);
    pairing *pairs = calloc(count, sizeof *pairs);
    struct CMUnitTest *tests = calloc(count + 1, sizeof *tests);
    for (size_t i = 0; i < count; i++) {
        pairing *pair = &pairs[i];
        pair->which = &op_cases[i / COUNT_OF(properties)];
        pair->property = &properties[i % COUNT_OF(properties)];
        snprintf(pair->name, sizeof pair->name, "%s: %s", pair->which->name, pair->property->name);
        tests[i] = (struct CMUnitTest){.name = pair->name, .test_func = check_pairing, .initial_state = pair};
    }
    tests[count] = (struct CMUnitTest)CONTEXT_TEST(no_op_is_left_out);
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    int failures = _cmocka_run_group_tests("every_op", tests, count + 1, NULL, NULL);
    free(tests);
    free(pairs);
    return failures != 0;
}
