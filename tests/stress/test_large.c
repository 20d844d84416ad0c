/* One f16 image of more than 2³¹ elements. That takes `--full` and 9 GiB; without it the image is small. */
#include "support/support.h"

/* The image's last TAIL rows are run alone too, and the results must end alike. Element 2³¹ is 8 rows from the end. */
enum { CHANNELS = 8, TAIL = 32, COMPARED = 12 };

static int64_t height = 40, width = 64;

typedef struct images {
    tg_tensor whole, tail, weight;
} images;

/* A view, so that the ops need no second copy in their own order. */
static tg_tensor channels_first(tg_tensor pixels) { return tg_permute(pixels, TG_DIMS(2, 0, 1)); }

static int make_images(void **state) {
    static images made;
    tg_context *ctx = test_context(TG_CONTEXT(.device = "cpu"));
    tg_tensor pixels = tg_uniform(ctx, TG_F16, TG_DIMS(height, width, CHANNELS), -1, 1, 1);
    const uint16_t *halves = tg_data(pixels);
    assert_ok(ctx);
    tg_tensor tail =
        tg_from_host(ctx, TG_F16, TG_DIMS(TAIL, width, CHANNELS), halves + (height - TAIL) * width * CHANNELS);
    made = (images){channels_first(pixels), channels_first(tail),
                    tg_randn(ctx, TG_F16, TG_DIMS(CHANNELS, CHANNELS, 3, 3), 2)};
    assert_near(tg_item(tg_mean(tg_abs(tail), TG_NO_DIMS, false)), 0.5, 0.01);
    *state = &made;
    return 0;
}

static int destroy_images(void **state) {
    tg_context_destroy(((images *)*state)->whole.context);
    return 0;
}

static tg_tensor last_rows(tg_tensor image) { return tg_slice(image, 1, -COMPARED, INT64_MAX, 1); }

static void assert_right_at_the_far_end(const images *given, tg_tensor (*op)(tg_tensor x, tg_tensor weight)) {
    tg_scope scope = tg_scope_begin(given->whole.context);
    assert_same_bits(last_rows(op(given->whole, given->weight)), last_rows(op(given->tail, given->weight)));
    tg_scope_end(scope);
}

static tg_tensor square(tg_tensor x, tg_tensor weight) {
    (void)weight;
    return tg_mul(x, x);
}

static tg_tensor shift_channels(tg_tensor x, tg_tensor weight) {
    return tg_add(x, tg_reshape(tg_sum(weight, TG_DIMS(1, 2, 3), false), TG_DIMS(CHANNELS, 1, 1)));
}

static tg_tensor max_pool(tg_tensor x, tg_tensor weight) {
    (void)weight;
    return tg_max_pool(x, TG_POOL(.kernel = TG_DIMS(2, 1), .stride = TG_DIMS(1)));
}

static tg_tensor conv(tg_tensor x, tg_tensor weight) {
    return tg_conv(x, weight, TG_NONE, TG_CONV(.padding = TG_DIMS(1)));
}

static tg_tensor conv_transpose(tg_tensor x, tg_tensor weight) { return tg_conv_transpose(x, weight, TG_NONE, NULL); }

static void elementwise_ops_reach_the_end(void **state) {
    assert_right_at_the_far_end(*state, square);
    assert_right_at_the_far_end(*state, shift_channels);
}

static void a_pool_reaches_the_end(void **state) { assert_right_at_the_far_end(*state, max_pool); }

static void convolutions_reach_the_end(void **state) {
    assert_right_at_the_far_end(*state, conv);
    assert_right_at_the_far_end(*state, conv_transpose);
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "--full") == 0) {
        width = 4096;
        height = ((int64_t)1 << 31) / width / CHANNELS + 8;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elementwise_ops_reach_the_end),
        cmocka_unit_test(a_pool_reaches_the_end),
        cmocka_unit_test(convolutions_reach_the_end),
    };
    return cmocka_run_group_tests(tests, make_images, destroy_images);
}
