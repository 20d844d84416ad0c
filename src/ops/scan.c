/*
 * cumsum and cumprod. Both are the recurrence s = factor·s + term, whose adjoint is the same recurrence in the other
 * direction. So no derivative divides by an entry, and all are right at zeros.
 */
#include "ops/rules.h"
#include "runtime/client/options.h"

enum { SUM_CHUNK = 1024 };
enum { FACTORS, TERMS };
enum { SAVED_FACTORS, SAVED_STATES, SAVED_COUNT };

typedef struct scan_attributes {
    int64_t axis;
    bool exclusive, reverse;
} scan_attributes;

/*
 * A long sum is cut into chunks that threads can share, and each starts from a scan of the chunks' totals. A product is
 * not, because a chunk's own may overflow where the running one does not.
 */
static void run_scan(tg_context *context, tgi_scan_args scan) { // NOLINT(misc-no-recursion): 4 deep
    scan.chunk = scan.factors.data || scan.length < SUM_CHUNK ? scan.length : SUM_CHUNK;
    scan.chunks = (uint32_t)tgi_ceil_div(scan.length, scan.chunk);
    if (scan.chunks > 1) {
        tg_dtype accumulator = scan.terms.dtype == TG_I64 ? TG_I64 : TG_F64;
        uint64_t count = (uint64_t)scan.outer * scan.chunks * scan.inner;
        tgi_array totals = tgi_array_of(tgi_new_flat(context, accumulator, count));
        scan.starts = tgi_array_of(tgi_new_flat(context, accumulator, count));
        tgi_launch(context, TGI_KERNEL_sum, TG_F32,
                   &(tgi_sum_args){totals, scan.terms, scan.outer, scan.length, scan.inner, scan.chunk, scan.chunks,
                                   .divisor = 1});
        run_scan(context, (tgi_scan_args){scan.starts, .terms = totals, .outer = scan.outer, .length = scan.chunks,
                                          .inner = scan.inner, .exclusive = true, .reverse = scan.reverse});
    }
    tgi_launch(context, TGI_KERNEL_scan, scan.out.dtype, &scan);
}

/* One of the two inputs may be NULL. */
static tgi_buffer *scanned(tg_context *context, const scan_attributes *a, tgi_buffer *factors, tgi_buffer *terms) {
    const tgi_buffer *x = factors ? factors : terms;
    tgi_buffer *out = tgi_new(context, tgi_dtype(x), &x->shape, TGI_PLAIN);
    tgi_split lines = tgi_split_at(&x->shape, (int)a->axis);
    if (tgi_count(x))
        run_scan(context, (tgi_scan_args){tgi_array_of(out), tgi_array_of(tgi_in_layout(context, factors, TGI_PLAIN)),
                                          tgi_array_of(tgi_in_layout(context, terms, TGI_PLAIN)), .outer = lines.outer,
                                          .length = lines.length, .inner = lines.inner, .exclusive = a->exclusive,
                                          .reverse = a->reverse});
    return out;
}

static bool infer(tgi_call *call) {
    return tgi_resolve_axis(call->context, &((scan_attributes *)call->attributes)->axis, tgi_rank_or_one(&call->shape));
}

static scan_attributes turned_round(const tgi_vjp *back) {
    const scan_attributes *a = back->attributes;
    return (scan_attributes){a->axis, a->exclusive, !a->reverse};
}

static tgi_buffer *sum_forward(tgi_call *call) {
    return scanned(call->context, call->attributes, NULL, call->inputs[0]);
}

static void sum_vjp(tgi_vjp *back) {
    scan_attributes adjoint = turned_round(back);
    tgi_give(back, 0, scanned(back->context, &adjoint, NULL, back->g));
}

static void sum_rule(tgi_vjp *back) {
    scan_attributes adjoint = turned_round(back);
    tgi_rule_give(back, 0, tgi_apply_to(&tgi_op_cumsum, tgi_rule_cotangent(back), &adjoint));
}

static tgi_buffer *recurrence_forward(tgi_call *call) {
    const scan_attributes *a = call->attributes;
    tgi_buffer *states = scanned(call->context, a, call->inputs[FACTORS], call->inputs[TERMS]);
    tgi_save(call, SAVED_FACTORS, call->inputs[FACTORS]);
    tgi_save(call, SAVED_STATES, a->exclusive ? states : NULL);
    return states;
}

static void recurrence_rule(tgi_vjp *back);

/* The state before each step, from 0. */
static tg_tensor recurrence(tg_tensor factors, tg_tensor terms, scan_attributes direction) {
    static const tgi_op op = {TGI_NO_ID,
                              "cumprod_adjoint",
                              {"the factors", "the terms"},
                              2,
                              .attributes_size = sizeof direction,
                              .saved_count = SAVED_COUNT,
                              .forward = recurrence_forward,
                              .rule = recurrence_rule};
    direction.exclusive = true;
    return tgi_apply(NULL, &op, (tg_tensor[]){factors, terms}, 2, &direction);
}

/* A step's factor gets the gradient of the state after it, times the state before it. Only cumprod is inclusive. */
static void recurrence_rule(tgi_vjp *back) {
    scan_attributes a = *(const scan_attributes *)back->attributes;
    tg_tensor g = tgi_rule_cotangent(back), factors = tgi_saved_input(back, FACTORS, SAVED_FACTORS), before, of_after;
    if (a.exclusive) {
        before = tgi_rule_output(back, tgi_saved_buffer(back, SAVED_STATES));
        of_after = recurrence(factors, g, turned_round(back));
    } else {
        before = tg_cumprod(factors, (int)a.axis, TG_SCAN(.exclusive = true, .reverse = a.reverse));
        of_after = tg_add(g, recurrence(factors, tg_mul(factors, g), turned_round(back)));
    }
    if (tgi_wants(back, FACTORS))
        tgi_rule_give(back, FACTORS, tg_mul(of_after, before));
    tgi_rule_give(back, TERMS, of_after);
}

#define SCAN(op)                                                                                                       \
    TGI_OP_NAMED(op), .inputs = {"x"}, .required_inputs = 1, .takes_i64 = true,                                        \
                      .fields = {TGI_FIELD(scan_attributes, axis, INTEGER, -1),                                        \
                                 TGI_FIELD(scan_attributes, exclusive, BOOLEAN, false),                                \
                                 TGI_FIELD(scan_attributes, reverse, BOOLEAN, false)},                                 \
                      .attributes_size = sizeof(scan_attributes), .infer = infer

const tgi_op tgi_op_cumsum = {SCAN(cumsum), .forward = sum_forward, .vjp = sum_vjp, .rule = sum_rule};
const tgi_op tgi_op_cumprod = {SCAN(cumprod), .saved_count = SAVED_COUNT, .forward = recurrence_forward,
                               .rule = recurrence_rule};

static tg_tensor scan(const tgi_op *op, tg_tensor x, int axis, const tg_scan_options *given) {
    tg_scan_options options;
    tgi_read_options(x.context, op->name, &options, sizeof options, given);
    return tgi_apply_to(op, x, &(scan_attributes){axis, options.exclusive, options.reverse});
}

tg_tensor tg_cumsum(tg_tensor x, int axis, const tg_scan_options *options) {
    return scan(&tgi_op_cumsum, x, axis, options);
}

tg_tensor tg_cumprod(tg_tensor x, int axis, const tg_scan_options *options) {
    return scan(&tgi_op_cumprod, x, axis, options);
}
