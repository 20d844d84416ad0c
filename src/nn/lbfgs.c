/*
 * L-BFGS. All parameters count as one vector. The history is a ring of pairs: a move, and the change of the gradient
 * along it. The two loops of Nocedal and Wright's algorithm 7.4 turn it into the next direction.
 */
#include "nn/line_search.h"
#include "nn/support.h"
#include "runtime/client/description.h"
#include "runtime/client/handle_map.h"
#include "runtime/client/options.h"
#include "runtime/client/status.h"

#include <tapegrad/lbfgs.h>

enum { LONGEST_HISTORY = 10000 };
#define LEAST_CURVATURE 1e-10

typedef struct pair {
    tg_tensor move, change;
    double curvature; /* move · change */
    double share;     /* Between the two loops. */
} pair;

struct tg_lbfgs {
    tg_context *context;
    tg_lbfgs_options options; /* With the defaults filled in. */
    size_t count;
    tg_tensor *parameters;
    tg_tensor *starts, *pieces; /* Within an iteration: each parameter's first value, and its part of a vector. */
    pair *pairs;
    tg_tensor counts; /* i64: the iterations so far, and the pairs ever added. */
    tg_tensor last_move, last_gradient;
};

/* One call of tg_lbfgs_step(). */
typedef struct run {
    tg_lbfgs *self;
    tg_tensor (*loss)(void *user);
    void *user;
    int64_t iterations, added, evaluations;
    tg_tensor direction;
} run;

static bool is_sound(const tg_lbfgs *self) { return tg_error_status(self->context) == TG_OK; }

static double dot(tg_tensor a, tg_tensor b) {
    tg_tensor product = tg_matmul(a, b);
    double value = tg_item(product);
    tg_release(product);
    return value;
}

static double largest(tg_tensor vector) { return tg_item(tg_amax(tg_abs(vector), TG_NO_DIMS, false)); }

static tgi_point evaluate_here(run *r) {
    tg_lbfgs *self = r->self;
    if (!is_sound(self))
        return (tgi_point){.loss = NAN, .gradient = tg_poison(self->context)};
    tg_scope scope = tg_scope_begin(self->context);
    tg_set_grad_enabled(self->context, true);
    tg_tensor loss = r->loss(r->user);
    if (loss.context != self->context || !tg_requires_grad(loss))
        tg_fail(self->context, TG_ERROR_ARGUMENT, "lbfgs_step: the loss does not depend on the parameters");
    tg_gradients(loss, self->parameters, self->pieces, self->count, NULL);
    for (size_t i = 0; i < self->count && is_sound(self); i++)
        self->pieces[i] = tg_reshape(self->pieces[i], TG_DIMS(-1));
    tgi_point here = {.loss = tg_item(loss)};
    /* tg_keep() would not carry it past a scope that the function has left open. */
    tg_tensor gradient = tg_retain(tg_concat(self->pieces, self->count, 0));
    tg_scope_end(scope);
    here.gradient = tg_reshape(gradient, tg_shape(gradient));
    tg_release(gradient);
    r->evaluations++;
    return here;
}

static void move_along(const run *r, double distance) {
    const tg_lbfgs *self = r->self;
    tg_scope scope = tg_scope_begin(self->context);
    int64_t at = 0;
    for (size_t i = 0; i < self->count && is_sound(self); i++) {
        int64_t end = at + (int64_t)tg_numel(self->parameters[i]);
        tg_tensor piece = tg_reshape(tg_slice(r->direction, 0, at, end, 1), tg_shape(self->parameters[i]));
        tg_assign(self->parameters[i], self->starts[i]);
        tg_blend(self->parameters[i], 1, piece, distance);
        at = end;
    }
    tg_scope_end(scope);
}

static tgi_point evaluate_at(void *user, double distance) {
    run *r = user;
    move_along(r, distance);
    tgi_point point = evaluate_here(r);
    point.distance = distance;
    point.slope = dot(point.gradient, r->direction);
    return point;
}

static pair *pair_at(const run *r, int64_t number) { return &r->self->pairs[number % r->self->options.history]; }

static int64_t oldest_pair(const run *r) {
    return r->added > r->self->options.history ? r->added - r->self->options.history : 0;
}

static void remember(run *r, tg_tensor gradient) {
    tg_tensor change = tg_sub(gradient, r->self->last_gradient);
    double curvature = dot(r->self->last_move, change);
    if (!(curvature > LEAST_CURVATURE))
        return;
    pair *newest = pair_at(r, r->added++);
    tg_assign(newest->move, r->self->last_move);
    tg_assign(newest->change, change);
    newest->curvature = curvature;
}

static tg_tensor direction_from(const run *r, tg_tensor gradient) {
    tg_tensor direction = tg_neg(gradient);
    for (int64_t i = r->added - 1; i >= oldest_pair(r); i--) {
        pair *each = pair_at(r, i);
        each->share = dot(each->move, direction) / each->curvature;
        tg_blend(direction, 1, each->change, -each->share);
    }
    if (r->added) {
        const pair *newest = pair_at(r, r->added - 1);
        direction = tg_scale(direction, newest->curvature / dot(newest->change, newest->change));
    }
    for (int64_t i = oldest_pair(r); i < r->added; i++) {
        const pair *each = pair_at(r, i);
        tg_blend(direction, 1, each->move, each->share - dot(each->change, direction) / each->curvature);
    }
    return direction;
}

/* Moves the parameters. Without a line search, the last iteration of a step has no use for the loss at its end. */
static tgi_point descend(run *r, tgi_point here, double distance, bool is_last) {
    const tg_lbfgs_options *options = &r->self->options;
    if (!options->line_search && !is_last)
        return evaluate_at(r, distance);
    here.distance = distance;
    if (options->line_search) {
        here.distance = 0;
        tgi_line line = {r->self->context, evaluate_at, r, options->change_tolerance.value / largest(r->direction),
                         options->max_evaluations - r->evaluations};
        here = tgi_search_line(line, here, distance);
    }
    move_along(r, here.distance);
    return here;
}

static void undo_move(const tg_lbfgs *self) {
    tgi_error error = tgi_take_error(self->context);
    for (size_t i = 0; i < self->count; i++)
        tg_assign(self->parameters[i], self->starts[i]);
    tg_fail(self->context, error.status, "%s", error.message);
}

/* Replaces `here` by the next point, and returns whether to go on. */
static bool iterate(run *r, tgi_point *here, bool is_last) {
    tg_lbfgs *self = r->self;
    double rate = self->options.learning_rate.value, tolerance = self->options.change_tolerance.value;
    if (r->iterations++)
        remember(r, here->gradient);
    else
        rate *= fmin(1, 1 / tg_item(tg_sum(tg_abs(here->gradient), TG_NO_DIMS, false)));
    r->direction = direction_from(r, here->gradient);
    here->slope = dot(here->gradient, r->direction);
    tg_assign(self->last_gradient, here->gradient);
    tg_fill(self->last_move, 0);
    for (size_t i = 0; i < self->count; i++)
        self->starts[i] = tg_copy_to(self->context, self->parameters[i]);
    if (!is_sound(self) || here->slope > -tolerance)
        return false;
    tgi_point next = descend(r, *here, rate, is_last);
    if (!isfinite(next.loss))
        tg_fail(self->context, TG_ERROR_NOT_FINITE,
                "lbfgs_step: a move made the loss %g; set line_search, or lower learning_rate", next.loss);
    if (!is_sound(self)) {
        undo_move(self);
        return false;
    }
    tg_blend(self->last_move, 1, r->direction, next.distance);
    tg_assign(here->gradient, next.gradient);
    double gain = fabs(here->loss - next.loss);
    here->loss = next.loss;
    return !is_last && r->evaluations < self->options.max_evaluations && gain >= tolerance &&
           largest(here->gradient) > self->options.gradient_tolerance.value && largest(self->last_move) > tolerance;
}

static void begin(run *r) {
    const tg_lbfgs *self = r->self;
    int64_t counts[2] = {0};
    if (!r->loss)
        tg_fail(self->context, TG_ERROR_ARGUMENT, "lbfgs_step: the loss function is NULL");
    for (size_t i = 0; i < self->count; i++)
        if (!tg_is_valid(self->parameters[i]))
            tg_fail(self->context, TG_ERROR_HANDLE,
                    "lbfgs_step: parameter %zu is stale: its layer was converted, replaced or destroyed, or its scope "
                    "has ended",
                    i);
    tg_read(self->counts, TG_I64, counts, 2);
    if (counts[1] < 0 || counts[1] > counts[0] || counts[0] > INT64_MAX / 2)
        tg_fail(self->context, TG_ERROR_STATE, "lbfgs_step: the counts in its state are out of range");
    if (!is_sound(self))
        return;
    r->iterations = counts[0];
    r->added = counts[1];
    for (int64_t i = oldest_pair(r); i < r->added; i++) /* A checkpoint may have replaced the history. */
        pair_at(r, i)->curvature = dot(pair_at(r, i)->move, pair_at(r, i)->change);
}

double tg_lbfgs_step(tg_lbfgs *lbfgs, tg_tensor (*loss)(void *user), void *user) {
    if (!lbfgs)
        return NAN;
    tg_scope scope = tg_no_grad_begin(lbfgs->context);
    run r = {lbfgs, loss, .user = user};
    begin(&r);
    tgi_point here = loss ? evaluate_here(&r) : (tgi_point){0};
    double first_loss = here.loss, steepest = largest(here.gradient);
    if (!isfinite(first_loss) || !isfinite(steepest))
        tg_fail(lbfgs->context, TG_ERROR_NOT_FINITE, "lbfgs_step: the loss is %g, and its largest gradient %g",
                first_loss, steepest);
    tg_fill(lbfgs->counts, 0); /* So that a failure from here on leaves no half-written history in use. */
    bool goes_on = steepest > lbfgs->options.gradient_tolerance.value;
    for (int64_t i = 1; goes_on && is_sound(lbfgs); i++) {
        tg_scope iteration = tg_scope_begin(lbfgs->context);
        goes_on = iterate(&r, &here, i == lbfgs->options.max_iterations);
        tg_scope_end(iteration);
    }
    tg_write(lbfgs->counts, TG_I64, (int64_t[]){r.iterations, r.added}, 2);
    tg_scope_end(scope);
    return is_sound(lbfgs) ? first_loss : NAN;
}

static bool read_options(tg_context *context, tg_lbfgs_options *ours, const tg_lbfgs_options *given) {
    if (!tgi_read_options(context, "lbfgs_create", ours, sizeof *ours, given))
        return false;
    double rate = ours->learning_rate.value = tgi_value_or(ours->learning_rate, 1);
    double gradient = ours->gradient_tolerance.value = tgi_value_or(ours->gradient_tolerance, 1e-7);
    double change = ours->change_tolerance.value = tgi_value_or(ours->change_tolerance, 1e-9);
    int64_t iterations = ours->max_iterations = ours->max_iterations ? ours->max_iterations : 20;
    int64_t history = ours->history = ours->history ? ours->history : 100;
    if (!ours->max_evaluations)
        ours->max_evaluations = iterations > 0 && iterations < INT64_MAX / 2 ? iterations + iterations / 4 : INT64_MAX;
    tgi_require_range(context, rate > 0 && isfinite(rate), "lbfgs_create: learning_rate", rate, "finite and above 0");
    tgi_require_range(context, gradient >= 0, "lbfgs_create: gradient_tolerance", gradient, "at least 0");
    tgi_require_range(context, change >= 0, "lbfgs_create: change_tolerance", change, "at least 0");
    tgi_require_range(context, history > 0 && history <= LONGEST_HISTORY, "lbfgs_create: history", (double)history,
                      "1 to 10000");
    tgi_check_positive(context, "lbfgs_create", "max_iterations", iterations);
    tgi_check_positive(context, "lbfgs_create", "max_evaluations", ours->max_evaluations);
    return tg_error_status(context) == TG_OK;
}

/* A tied parameter is taken once. Returns the length of the vector. */
static int64_t take_parameters(tg_lbfgs *self, const tg_tensor *parameters, size_t count) {
    tgi_handle_map seen = {0};
    int64_t length = 0;
    tgi_map_reserve(self->context, &seen, count);
    for (size_t i = 0; i < count && is_sound(self); i++) {
        tg_tensor x = parameters[i];
        if (x.context != self->context || !tg_is_valid(x))
            tg_fail(self->context, TG_ERROR_HANDLE, "lbfgs_create: parameter %zu is no live tensor of this context", i);
        else if (!tg_requires_grad(x) || !tg_is_leaf(x))
            tg_fail(self->context, TG_ERROR_ARGUMENT, "lbfgs_create: parameter %zu is no leaf that needs a gradient",
                    i);
        else if (tgi_is_16_bit(tg_dtype_of(x)) || tg_dtype_of(x) != tg_dtype_of(parameters[0]))
            tg_fail(self->context, TG_ERROR_ARGUMENT,
                    "lbfgs_create: parameter %zu has dtype %s; they must be all f32 or all f64", i,
                    tg_dtype_name(tg_dtype_of(x)));
        else if (tgi_map_first(&seen, x, i) == i)
            length += (int64_t)tg_numel(self->parameters[self->count++] = x);
    }
    tg_free(seen.cells);
    return length;
}

static tg_tensor new_vector(const tg_lbfgs *self, int64_t length) {
    return tg_persist(tg_zeros(self->context, tg_dtype_of(self->parameters[0]), TG_DIMS(length)));
}

tg_lbfgs *tg_lbfgs_create(tg_context *context, const tg_tensor *parameters, size_t count,
                          const tg_lbfgs_options *options) {
    tg_lbfgs_options given;
    if (!parameters || !count) {
        tg_fail(context, TG_ERROR_ARGUMENT, "lbfgs_create: there are no parameters");
        return NULL;
    }
    tg_lbfgs *self = read_options(context, &given, options) ? tg_allocate(context, 1, sizeof *self) : NULL;
    if (!self)
        return NULL;
    *self = (tg_lbfgs){context, given, .parameters = tg_allocate(context, count, 3 * sizeof(tg_tensor))};
    self->pairs = tg_allocate(context, (size_t)given.history, sizeof(pair));
    if (self->parameters && self->pairs) {
        self->starts = self->parameters + count;
        self->pieces = self->starts + count;
        int64_t length = take_parameters(self, parameters, count);
        self->counts = tg_persist(tg_zeros(context, TG_I64, TG_DIMS(2)));
        self->last_move = new_vector(self, length);
        self->last_gradient = new_vector(self, length);
        for (int64_t i = 0; i < given.history && is_sound(self); i++) {
            self->pairs[i].move = new_vector(self, length);
            self->pairs[i].change = new_vector(self, length);
        }
    }
    if (is_sound(self))
        return self;
    tg_lbfgs_destroy(self);
    return NULL;
}

tg_lbfgs *tg_lbfgs_create_for(const tg_layer *model, const tg_lbfgs_options *options) {
    tg_state_dict *dict = tg_layer_state_dict(model);
    tg_tensor *parameters = dict ? tg_allocate(tg_layer_context(model), dict->count + 1, sizeof *parameters) : NULL;
    size_t count = 0;
    for (size_t i = 0; parameters && i < dict->count; i++)
        if (dict->entries[i].role == TG_STATE_PARAMETER && tg_requires_grad(dict->entries[i].tensor))
            parameters[count++] = dict->entries[i].tensor;
    tg_lbfgs *lbfgs = parameters ? tg_lbfgs_create(tg_layer_context(model), parameters, count, options) : NULL;
    tg_free(parameters);
    tg_free(dict);
    return lbfgs;
}

tg_context *tg_lbfgs_context(const tg_lbfgs *lbfgs) { return lbfgs ? lbfgs->context : NULL; }

tg_description tg_lbfgs_description(const tg_lbfgs *lbfgs) {
    tg_description description = {""};
    if (!lbfgs)
        return description;
    const tg_lbfgs_options *options = &lbfgs->options;
    tgi_describe(&description, "lbfgs, history %lld, max_iterations %lld, max_evaluations %lld",
                 (long long)options->history, (long long)options->max_iterations, (long long)options->max_evaluations);
    tgi_describe_number(&description, "learning_rate", options->learning_rate.value);
    tgi_describe_number(&description, "gradient_tolerance", options->gradient_tolerance.value);
    tgi_describe_number(&description, "change_tolerance", options->change_tolerance.value);
    tgi_describe_flag(&description, "line_search", options->line_search);
    return description;
}

static void list_state(tgi_dict_builder *builder, const void *owner) {
    const tg_lbfgs *self = owner;
    tgi_dict_add(builder, self->counts, TG_STATE_BUFFER, "counts");
    tgi_dict_add(builder, self->last_move, TG_STATE_BUFFER, "last_move");
    tgi_dict_add(builder, self->last_gradient, TG_STATE_BUFFER, "last_gradient");
    for (int i = 0; i < self->options.history; i++) {
        tgi_dict_add(builder, self->pairs[i].move, TG_STATE_BUFFER, "moves.%d", i);
        tgi_dict_add(builder, self->pairs[i].change, TG_STATE_BUFFER, "changes.%d", i);
    }
}

tg_state_dict *tg_lbfgs_state_dict(const tg_lbfgs *lbfgs) {
    return lbfgs ? tgi_dict_build(lbfgs->context, list_state, lbfgs) : NULL;
}

void tg_lbfgs_destroy(tg_lbfgs *lbfgs) {
    if (!lbfgs)
        return;
    for (int64_t i = 0; lbfgs->pairs && i < lbfgs->options.history; i++) {
        tg_disown(lbfgs->pairs[i].move);
        tg_disown(lbfgs->pairs[i].change);
    }
    tg_disown(lbfgs->counts);
    tg_disown(lbfgs->last_move);
    tg_disown(lbfgs->last_gradient);
    tg_free(lbfgs->pairs);
    tg_free(lbfgs->parameters);
    tg_free(lbfgs);
}
