// The headers compile as C++17, and their options and macros work there.
#include <tapegrad/tapegrad.h>

#include <array>
#include <csetjmp>
#include <cstdarg>
#include <memory>

extern "C" {
#include <cmocka.h>
}

static void a_convolution_trains_from_cplusplus(void **) {
    auto settings = tg_options<tg_context_options>();
    settings.threads = 1;
    std::unique_ptr<tg_context, decltype(&tg_context_destroy)> owner(tg_context_create(&settings), tg_context_destroy);
    tg_context *ctx = owner.get();

    const std::array<float, 4> signal{1, 2, 3, 4};
    tg_tensor x = tg_from_host(ctx, TG_F32, TG_DIMS(1, 1, 4), signal.data());
    tg_tensor w = tg_parameter(tg_ones(ctx, TG_F32, {1, 1, 2}));
    auto conv = tg_options<tg_conv_options>();
    conv.stride = {2};
    conv.activation = TG_RELU;
    tg_tensor y = tg_sum(tg_conv(x, w, TG_NONE, &conv), TG_NO_DIMS, false);
    assert_int_equal(tg_backward(y), TG_OK);

    std::array<float, 2> gradient{};
    assert_int_equal(tg_read(tg_grad(w), TG_F32, gradient.data(), gradient.size()), TG_OK);
    assert_true(tg_item(y) == 10 && gradient[0] == 4 && gradient[1] == 6);

    auto norm = tg_options<tg_norm_options>();
    norm.eps = TG_SET(0.75);
    tg_tensor pair = tg_layer_norm(tg_slice(x, 2, 0, 2, 1), tg_ones(ctx, TG_F32, TG_DIMS(2)), TG_NONE, &norm);
    assert_true(tg_item(tg_slice(pair, 2, 1, 2, 1)) == 0.5);
}

int main() {
    const CMUnitTest tests[] = {cmocka_unit_test(a_convolution_trains_from_cplusplus)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
