/* Similarities and distances of vectors, and the losses that train embeddings by them. */
#include "ops/composite/loss_call.h"
#include "ops/composite/shapes.h"

/* PyTorch's, which it adds to each squared norm. */
#define COSINE_LOSS_EPS 1e-12

static tg_tensor norm_at_least(tg_tensor x, tg_dims shape, int axis, double eps) {
    return tg_clamp(tg_vector_norm(tgi_broadcast_to(x, shape), 2, TG_DIMS(axis), false), eps, INFINITY);
}

tg_tensor tg_cosine_similarity(tg_tensor a, tg_tensor b, int axis, double eps) {
    tgi_loss_call call = tgi_loss_begin("cosine_similarity", a, "a", b, NULL, 0);
    tgi_expect_number(&call.frame, eps, "eps", 0);
    b = tgi_loss_operand(&call, b, "b");
    tg_tensor products = tg_mul(call.first, b), cosine = tg_sum(products, TG_DIMS(axis), false);
    cosine = tg_div(cosine, norm_at_least(call.first, tg_shape(products), axis, eps));
    return tgi_loss_end(&call, tg_div(cosine, norm_at_least(b, tg_shape(products), axis, eps)));
}

static tg_tensor dot(tg_tensor a, tg_tensor b) { return tg_sum(tg_mul(a, b), TG_DIMS(-1), false); }

static tg_tensor nonzero_norm(tg_tensor x) { return tg_sqrt(tg_shift(dot(x, x), COSINE_LOSS_EPS)); }

tg_tensor tg_cosine_embedding_loss(tg_tensor a, tg_tensor b, tg_tensor target, double margin,
                                   const tg_loss_options *options) {
    tgi_loss_call call = tgi_loss_begin("cosine_embedding_loss", a, "a", b, options, 0);
    tgi_expect_number(&call.frame, margin, "margin", -INFINITY);
    b = tgi_loss_operand(&call, b, "b");
    tg_tensor cosine = dot(call.first, b);
    cosine = tg_div(cosine, nonzero_norm(call.first));
    cosine = tg_div(cosine, nonzero_norm(b));
    target = tgi_live_operand(&call.frame, target, "the target");
    tgi_loss_check_shape(&call, target, "the target", tg_shape(cosine));
    target = tg_cast(target, tg_dtype_of(cosine));
    tg_tensor one = tgi_loss_constant(&call, 1), zero = tgi_loss_constant(&call, 0);
    tg_tensor alike = tg_eq(target, one), unlike = tg_eq(tg_neg(target), one), shortfall = tg_sub(one, cosine);
    tg_tensor excess = tg_where(unlike, tg_relu(tg_shift(cosine, -margin)), zero);
    return tgi_loss_end_reduced(&call, tg_where(alike, shortfall, excess));
}

static tg_tensor distance(const tgi_loss_call *call, tg_tensor a, tg_tensor b, double p, double eps, bool keepdim) {
    tgi_expect_number(&call->frame, eps, "eps", -INFINITY);
    return tg_vector_norm(tg_shift(tg_sub(a, b), eps), p, TG_DIMS(-1), keepdim);
}

tg_tensor tg_pairwise_distance(tg_tensor a, tg_tensor b, double p, double eps, bool keepdim) {
    tgi_loss_call call = tgi_loss_begin("pairwise_distance", a, "a", b, NULL, 0);
    return tgi_loss_end(&call, distance(&call, call.first, tgi_loss_operand(&call, b, "b"), p, eps, keepdim));
}

tg_tensor tg_triplet_margin_loss(tg_tensor anchor, tg_tensor positive, tg_tensor negative, double margin,
                                 const tg_loss_options *options) {
    tgi_loss_call call = tgi_loss_begin("triplet_margin_loss", anchor, "the anchor", positive, options,
                                        TGI_USES_P | TGI_USES_EPS | TGI_USES_SWAP);
    tgi_expect_number(&call.frame, margin, "margin", 0);
    double p = tgi_value_or(call.options.p, 2), eps = tgi_value_or(call.options.eps, 1e-6);
    positive = tgi_loss_operand(&call, positive, "the positive");
    negative = tgi_loss_operand(&call, negative, "the negative");
    tg_tensor near = distance(&call, call.first, positive, p, eps, false);
    tg_tensor far = distance(&call, call.first, negative, p, eps, false);
    if (call.options.swap)
        far = tg_min(far, distance(&call, positive, negative, p, eps, false));
    return tgi_loss_end_reduced(&call, tg_relu(tg_sub(tg_shift(near, margin), far)));
}
