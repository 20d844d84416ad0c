/* Compares a function's Jacobian with central differences. It uses the public API alone. */
#include "runtime/client/options.h"
#include "runtime/client/status.h"
#include <math.h>
#include <tapegrad/core.h>

enum { HIGHEST_ORDER = 4 };

typedef struct check {
    tg_context *context;
    tg_function function;
    void *user;
    tg_tensor *inputs; /* copies of those that require a gradient, so that the caller's stay as they are */
    double step, absolute, relative;
    size_t outputs;
    int order; /* of the derivative that the function's Jacobian is */
} check;

static void check_output_count(const check *c, tg_tensor output) {
    if (output.context != c->context || !tg_is_valid(output))
        tg_fail(c->context, TG_ERROR_HANDLE, "gradcheck: the function returned no live tensor of its inputs' context");
    else if (tg_numel(output) != c->outputs)
        tg_fail(c->context, TG_ERROR_ARGUMENT, "gradcheck: the function returned %zu elements, and %zu before",
                tg_numel(output), c->outputs);
}

/* Row i of `jacobian` is the gradient of output i. */
static void read_jacobian(const check *c, size_t input, double *jacobian, double *one_hot) {
    size_t count = tg_numel(c->inputs[input]);
    tg_scope scope = tg_scope_begin(c->context);
    tg_set_grad_enabled(c->context, true);
    tg_tensor output = c->function(c->user, c->inputs);
    check_output_count(c, output);
    for (size_t i = 0; i < c->outputs && tg_requires_grad(output) && tg_error_status(c->context) == TG_OK; i++) {
        tg_scope row = tg_scope_begin(c->context);
        one_hot[i] = 1;
        tg_tensor cotangent = tg_from_host(c->context, TG_F64, tg_shape(output), one_hot), gradient;
        one_hot[i] = 0;
        tg_gradients(output, &c->inputs[input], &gradient, 1, TG_BACKWARD(.keep_graph = true, .cotangent = cotangent));
        tg_read(gradient, TG_F64, jacobian + i * count, count);
        tg_scope_end(row);
    }
    tg_scope_end(scope);
}

static void evaluate_moved(const check *c, tg_tensor input, double *values, size_t element, double by, double *out) {
    double original = values[element];
    values[element] += by;
    tg_write(input, TG_F64, values, tg_numel(input));
    values[element] = original;
    tg_scope scope = tg_no_grad_begin(c->context);
    tg_tensor output = c->function(c->user, c->inputs);
    check_output_count(c, output);
    tg_read(output, TG_F64, out, c->outputs);
    tg_scope_end(scope);
}

/* Also after a failure. */
static void restore(tg_tensor input, const double *values, size_t count) {
    tgi_error error = tgi_take_error(input.context);
    tg_write(input, TG_F64, values, count);
    if (error.status != TG_OK) {
        tg_clear_error(input.context);
        tg_fail(input.context, error.status, "%s", error.message);
    }
}

static void check_input(const check *c, size_t input) {
    tg_tensor tensor = c->inputs[input];
    size_t count = tg_numel(tensor);
    double *jacobian = tg_allocate(c->context, c->outputs, count * sizeof(double));
    double *values = tg_allocate(c->context, count + 2 * c->outputs, sizeof(double));
    if (jacobian && values && tg_read(tensor, TG_F64, values, count) == TG_OK) {
        double *above = values + count, *below = above + c->outputs;
        read_jacobian(c, input, jacobian, above);
        for (size_t element = 0; element < count && tg_error_status(c->context) == TG_OK; element++) {
            evaluate_moved(c, tensor, values, element, c->step, above);
            evaluate_moved(c, tensor, values, element, -c->step, below);
            for (size_t i = 0; i < c->outputs; i++) {
                double measured = (above[i] - below[i]) / (2 * c->step), given = jacobian[i * count + element];
                if (!(fabs(given - measured) <= c->absolute + c->relative * fabs(measured)))
                    tg_fail(c->context, TG_ERROR_ARGUMENT,
                            "gradcheck: at order %d, for output element %zu and element %zu of input %zu, backward "
                            "gives %.9g but finite differences give %.9g",
                            c->order, i, element, input, given, measured);
            }
        }
        restore(tensor, values, count);
    }
    tg_free(jacobian);
    tg_free(values);
}

/* A function's VJP as a function: of its `count` inputs and then a cotangent, to all gradients end to end. */
typedef struct vjp_function {
    tg_function function;
    void *user;
    size_t count;
} vjp_function;

static tg_tensor call_vjp(void *user, const tg_tensor *inputs) {
    const vjp_function *of = user;
    tg_context *context = inputs[of->count].context;
    tg_set_grad_enabled(context, true);
    tg_tensor output = of->function(of->user, inputs), all = tg_zeros(context, TG_F64, TG_DIMS(0));
    tg_set_grad_enabled(context, true); /* The function may have switched them off. */
    for (size_t i = 0; i < of->count && tg_requires_grad(output); i++) {
        tg_tensor gradient;
        if (!tg_requires_grad(inputs[i]))
            continue;
        tg_gradients(output, &inputs[i], &gradient, 1,
                     TG_BACKWARD(.cotangent = inputs[of->count], .create_graph = true));
        all = tg_concat((tg_tensor[]){all, tg_reshape(gradient, TG_DIMS((int64_t)tg_numel(gradient)))}, 2, 0);
    }
    return all;
}

/* Checks the function of the first `count` inputs, and returns its result. */
static tg_tensor check_function(check *c, size_t count) {
    tg_tensor output = c->function(c->user, c->inputs);
    c->outputs = tg_numel(output);
    if (!tg_is_valid(output) || tg_dtype_of(output) != TG_F64)
        tg_fail(c->context, TG_ERROR_ARGUMENT, "gradcheck: the function must return an f64 tensor");
    for (size_t i = 0; i < count && tg_error_status(c->context) == TG_OK; i++)
        if (tg_requires_grad(c->inputs[i]))
            check_input(c, i);
    return output;
}

/* Each order is the first order of the VJP of the one before, with a fixed random cotangent as one more input. */
static void check_orders(check *c, size_t count, int highest) {
    vjp_function levels[HIGHEST_ORDER];
    for (c->order = 1; tg_error_status(c->context) == TG_OK; c->order++, count++) {
        tg_tensor output = check_function(c, count);
        if (c->order == highest)
            return;
        c->inputs[count] = tg_set_requires_grad(tg_randn(c->context, TG_F64, tg_shape(output), count), true);
        levels[c->order] = (vjp_function){c->function, c->user, count};
        c->function = call_vjp;
        c->user = &levels[c->order];
    }
}

static void copy_inputs(const check *c, const tg_tensor *inputs, size_t count) {
    size_t checked = 0;
    for (size_t i = 0; i < count; i++) {
        bool varies = tg_requires_grad(inputs[i]);
        if (varies && tg_dtype_of(inputs[i]) != TG_F64)
            tg_fail(c->context, TG_ERROR_ARGUMENT, "gradcheck: input %zu has dtype %s; it must be f64", i,
                    tg_dtype_name(tg_dtype_of(inputs[i])));
        c->inputs[i] = varies ? tg_set_requires_grad(tg_copy_to(c->context, inputs[i]), true) : inputs[i];
        checked += varies;
    }
    if (!checked)
        tg_fail(c->context, TG_ERROR_ARGUMENT, "gradcheck: no input requires a gradient");
}

tg_status tg_gradcheck(tg_function function, void *user, const tg_tensor *inputs, size_t count,
                       const tg_gradcheck_options *given) {
    tg_context *context = inputs && count ? inputs[0].context : NULL;
    tg_gradcheck_options options;
    if (!context)
        return TG_ERROR_HANDLE;
    if (!tgi_read_options(context, "gradcheck", &options, sizeof options, given))
        return tg_error_status(context);
    if (!function || !(options.step >= 0))
        return tg_fail(context, TG_ERROR_ARGUMENT, "gradcheck: it needs a function and a positive step");
    double absolute = tgi_value_or(options.absolute_tolerance, 1e-5),
           relative = tgi_value_or(options.relative_tolerance, 1e-3);
    if (!(absolute >= 0 && relative >= 0))
        return tg_fail(context, TG_ERROR_ARGUMENT, "gradcheck: the tolerances are %g and %g; they must be at least 0",
                       absolute, relative);
    if (options.order < 0 || options.order > HIGHEST_ORDER)
        return tg_fail(context, TG_ERROR_ARGUMENT, "gradcheck: order is %d; it must be 1 to %d", options.order,
                       HIGHEST_ORDER);
    check c = {.context = context,
               .function = function,
               .user = user,
               .inputs = tg_allocate(context, count + HIGHEST_ORDER, sizeof(tg_tensor)),
               .step = options.step > 0 ? options.step : 1e-6,
               .absolute = absolute,
               .relative = relative};
    tg_scope scope = tg_scope_begin(context);
    if (c.inputs) {
        copy_inputs(&c, inputs, count);
        check_orders(&c, count, options.order ? options.order : 1);
    }
    tg_scope_end(scope);
    tg_free(c.inputs);
    return tg_error_status(context);
}
