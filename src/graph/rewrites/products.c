/* Linear maps and attention, from the matrix products that exporters spell them in. */
#include "graph/rewrite.h"
#include <math.h>
#include <tapegrad/core.h>

static const tg_dims *shape_at(const tgi_rewriting *r, int32_t at) { return &tgi_entry_at(r, at)->shape; }

tg_tensor tgi_find_linear(const tgi_rewriting *r, int32_t call) {
    for (uint32_t side = 0; side < 2; side++) {
        int32_t product = tgi_if_sole(r, tgi_input_of(r, call, "add", side)),
                bias = tgi_input_of(r, call, "add", 1 - side);
        int32_t x = tgi_input_of(r, product, "matmul", 0), weight = tgi_input_of(r, product, "matmul", 1);
        if (x != TGI_NO_ENTRY && shape_at(r, weight)->count == 2 && tgi_entry_at(r, x)->dtype != TG_I64 &&
            tgi_same_shape(shape_at(r, bias), &TG_DIMS(shape_at(r, weight)->at[1])))
            return tg_linear(r->values[x], tg_transpose(r->values[weight], 0, 1), r->values[bias], NULL);
    }
    return TG_NONE;
}

/* Takes any factor off a value, and multiplies `scale` by it. */
static int32_t unscaled(const tgi_rewriting *r, int32_t at, double *scale) {
    if (!tgi_is_call(r, tgi_if_sole(r, at), "scale"))
        return at;
    *scale *= tgi_attribute_of(r, at, "c").real;
    return tgi_input_of(r, at, "scale", 0);
}

/* The scores behind a softmax along the last axis. PyTorch guards one against rows that a mask hides whole. */
static int32_t scores_of(const tgi_rewriting *r, int32_t weights) {
    double zero = 1;
    if (tgi_is_number(r, tgi_input_of(r, weights, "where", 1), &zero) && zero == 0) {
        int32_t test = tgi_input_of(r, tgi_input_of(r, weights, "where", 0), "cast", 0);
        const tg_dims *guarded = shape_at(r, weights);
        weights = tgi_input_of(r, weights, "where", 2);
        if (tgi_input_of(r, test, "isnan", 0) != weights || tgi_entry_at(r, weights)->uses != 2 ||
            !tgi_same_shape(guarded, shape_at(r, weights)))
            return TGI_NO_ENTRY;
    }
    int32_t scores = tgi_input_of(r, weights, "softmax", 0);
    int64_t axis = scores == TGI_NO_ENTRY ? 0 : tgi_attribute_of(r, weights, "axis").integer;
    return scores != TGI_NO_ENTRY && (axis == -1 || axis == shape_at(r, scores)->count - 1) ? tgi_if_sole(r, scores)
                                                                                            : TGI_NO_ENTRY;
}

static bool is_matrix(const tgi_rewriting *r, int32_t at) {
    return shape_at(r, at)->count >= 2 && tgi_count_of(shape_at(r, at));
}

tg_tensor tgi_find_attention(const tgi_rewriting *r, int32_t call) {
    int32_t scores = scores_of(r, tgi_if_sole(r, tgi_input_of(r, call, "matmul", 0))),
            value = tgi_input_of(r, call, "matmul", 1);
    for (uint32_t side = 0; scores != TGI_NO_ENTRY && side < 2; side++) {
        double scale = 1;
        int32_t mask = tgi_input_of(r, scores, "add", 1 - side);
        int32_t dots =
            tgi_if_sole(r, unscaled(r, mask == TGI_NO_ENTRY ? scores : tgi_input_of(r, scores, "add", side), &scale));
        int32_t query = unscaled(r, tgi_input_of(r, dots, "matmul", 0), &scale);
        int32_t keys = unscaled(r, tgi_input_of(r, dots, "matmul", 1), &scale);
        if (query == TGI_NO_ENTRY || !is_matrix(r, query) || !is_matrix(r, keys) || !is_matrix(r, value) ||
            !tgi_same_shape(shape_at(r, dots), shape_at(r, scores)) || !(fabs(scale) < 1e30))
            continue;
        return tg_scaled_dot_product_attention(r->values[query], tg_transpose(r->values[keys], -1, -2),
                                               r->values[value],
                                               TG_ATTENTION(.mask = tgi_value_at(r, mask), .scale = TG_SET(scale)));
    }
    return TG_NONE;
}
