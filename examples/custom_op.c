/* A user's own op: Mish, x·tanh(softplus(x)). It is checked by finite differences, made a layer, and trained. */
#include "example.h"

static tg_tensor mish_forward(tg_op_call *call) {
    call->saved[0] = tg_tanh(tg_softplus(call->inputs[0]));
    return tg_mul(call->inputs[0], call->saved[0]);
}

/* With t = tanh(softplus(x)), the derivative is t + x·sigmoid(x)·(1 − t²). */
static void mish_backward(tg_op_call *call) {
    tg_tensor x = call->inputs[0], t = call->saved[0];
    tg_tensor derivative = tg_add(t, tg_mul(tg_silu(x), tg_shift(tg_neg(tg_mul(t, t)), 1)));
    call->gradients[0] = tg_mul(call->cotangent, derivative);
}

static tg_tensor mish(void *op, const tg_tensor *inputs) { return tg_user_op_apply(op, inputs, 1); }

static tg_tensor mish_layer(tg_layer *self, tg_tensor x) { return mish(tg_layer_user(self), &x); }

int main(int argc, char **argv) {
    arguments args = parse_arguments(argc, argv, (arguments){.epochs = 500});
    tg_context *ctx = tg_context_create(TG_CONTEXT(.device = args.device, .threads = args.threads));
    void *op = (void *)tg_user_op_register(
        ctx, TG_OP_DEFINITION(.name = "mish", .forward = mish_forward, .backward = mish_backward));

    tg_tensor probe = tg_parameter(tg_arange(ctx, TG_F64, -5, 5, 0.25));
    if (tg_gradcheck(mish, op, &probe, 1, NULL) == TG_OK)
        puts("the gradient agrees with finite differences");

    tg_layer *model =
        TG_SEQUENTIAL(ctx, tg_nn_linear(ctx, 1, 32, NULL),
                      tg_layer_create(ctx, TG_LAYER_DEFINITION(.type = "Mish", .forward = mish_layer, .user = op)),
                      tg_nn_linear(ctx, 32, 1, NULL));
    tg_optimizer *adam = tg_adam(model, TG_OPTIMIZER(.learning_rate = TG_SET(0.02)));
    tg_tensor x = tg_unsqueeze(tg_arange(ctx, TG_F32, -3, 3, 0.05), 1), target = tg_sin(x);
    for (int epoch = 0; epoch < args.epochs && tg_error_status(ctx) == TG_OK; epoch++) {
        tg_scope step = tg_scope_begin(ctx);
        tg_optimizer_zero_grad(adam);
        tg_backward(tg_mse_loss(tg_forward(model, x), target, NULL));
        tg_optimizer_step(adam);
        tg_scope_end(step);
    }
    double error = tg_item(tg_mse_loss(tg_forward(model, x), target, NULL));
    if (tg_error_status(ctx) == TG_OK)
        printf("fitted a sine with mean squared error %.4f\n", error);

    tg_optimizer_destroy(adam);
    tg_layer_destroy(model);
    return finish(ctx);
}
