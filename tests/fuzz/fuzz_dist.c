/*
 * Sequences of tg_dist calls in a group of one process. Twins take the same choices: one makes those calls, and the
 * other does without a group what dist.h says of them. Both must fail alike and hold the same bits.
 */
#include "choices.h"
#include <math.h>
#include <sanitizer/lsan_interface.h>
#include <string.h>
#include <tapegrad/dist.h>
#include <tapegrad/tapegrad.h>

enum { MOST_CALLS = 24, SAMPLES = 7, FEATURES = 3, MOST_ELEMENTS = 64 };

typedef struct twin {
    bool in_group;
    tg_dist *dist;
    bool has_joined, is_closed; /* what the twin without a group expects of one */
    tg_context *context, *other;
    tg_memory_file *file;
    tg_layer *model, *foreign_model;
    tg_optimizer *optimizer, *foreign_optimizer;
    tg_schedule *schedule;
    tg_ema *ema;
    tg_lbfgs *lbfgs;
    tg_loader *loader;
    tg_dtype dtype;
    tg_tensor extra, result;
    double number;
} twin;

choices input;
static twin *self;
static size_t live_blocks;
static uint32_t failing_allocation; /* counts down; 0 for none */
static bool must_match;

static void *allocate(void *user, size_t bytes) {
    (void)user;
    if (failing_allocation && --failing_allocation == 0) {
        failing_allocation = below(2); /* the cache asks again after emptying itself */
        must_match = false;
        return NULL;
    }
    live_blocks++;
    return aligned_alloc(64, bytes);
}

static void release(void *user, void *block, size_t bytes) {
    (void)user, (void)bytes;
    live_blocks--;
    free(block);
}

/* Arguments */

static bool is_odd_one(void) { return below(16) == 15; }

static bool is_well(void) { return tg_error_status(self->context) == TG_OK; }

static void expect_refusal(void) { tg_fail(self->context, TG_ERROR_ARGUMENT, "a group would refuse this"); }

static void *some_options(void *options) {
    if (is_odd_one())
        *(size_t *)options = ONE_OF(size_t, 0, sizeof(size_t), SIZE_MAX);
    return OR_NULL(options);
}

static tg_layer *some_model(void) { return is_odd_one() ? ONE_OF(tg_layer *, NULL, self->foreign_model) : self->model; }

static size_t some_samples(void) { return ONE_OF(size_t, 1, 2, 3, 4, 1000, 0, SIZE_MAX); }

static tg_tensor some_values(tg_context *context, tg_dtype dtype, tg_dims shape) {
    return tg_uniform(context, dtype, shape, -2, 2, below(4));
}

static tg_tensor this_or_odd(tg_tensor usual) {
    if (!is_odd_one())
        return usual;
    tg_tensor released = some_values(self->context, TG_F32, TG_NO_DIMS);
    tg_release(released);
    return ONE_OF(tg_tensor, TG_NONE, tg_poison(self->context), tg_poison(NULL), released, {NULL, usual.id},
                  tg_parameter(tg_scalar(self->other, TG_F32, 1)), self->extra);
}

static tg_tensor some_loss(void) {
    tg_batch batch;
    tg_tensor x = tg_loader_next(self->loader, &batch) ? tg_cast(tg_batch_inputs(batch), self->dtype)
                                                       : some_values(self->context, self->dtype, TG_DIMS(2, FEATURES));
    tg_tensor y = tg_forward(self->model, x);
    return tg_mean(tg_mul(y, y), TG_NO_DIMS, false);
}

/* The calls of a group */

/* A pending error closes a group, and a closed group fails every call. */
static bool would_agree(void) {
    if (self->has_joined && self->is_closed)
        expect_refusal();
    self->is_closed = !is_well();
    return self->has_joined && !self->is_closed;
}

static bool would_accept(const tg_layer *model) {
    if (self->has_joined && (!model || model != self->model))
        expect_refusal();
    return would_agree();
}

static void check_status(tg_status status) {
    require(status == (self->dist ? tg_error_status(self->context) : TG_ERROR_HANDLE));
}

static void check_made(bool made) { require(made == (self->dist && is_well())); }

static void leave(void) {
    if (self->in_group)
        check_status(tg_dist_destroy(self->dist));
    self->dist = NULL;
    self->has_joined = false;
}

/* Open MPI numbers its world 0, the process itself 1, and no communicator 2. A short timeout would race with it. */
static void join(void) {
    leave();
    double handle = is_odd_one() ? ONE_OF(double, 2, 12345, -1, 1e39, NAN) : below(2);
    double timeout = is_odd_one() ? ONE_OF(double, -1, NAN) : ONE_OF(double, 0, 1e6, INFINITY);
    tg_dist_options *options =
        TG_DIST(.communicator = handle == 0 ? (tg_optional){0} : TG_SET(handle), .timeout_seconds = timeout);
    options->bucket_bytes = ONE_OF(size_t, 0, 1, 64, SIZE_MAX);
    options->no_nccl = below(2);
    options->size = is_odd_one() ? ONE_OF(size_t, 0, SIZE_MAX) : options->size;
    if (self->in_group) {
        self->dist = tg_dist_create(self->context, options);
        require((self->dist != NULL) == is_well());
    } else if (!(handle == 0 || handle == 1) || !(timeout >= 0) || options->size != sizeof *options) {
        expect_refusal();
    }
    self->has_joined = is_well();
    self->is_closed = false;
}

static void meet(void) {
    require(tg_dist_rank(self->dist) == 0 && tg_dist_rank_count(self->dist) == 1);
    if (self->in_group)
        check_status(tg_dist_barrier(self->dist));
    else
        would_agree();
}

static void make_loader(void) {
    tg_context *context = is_odd_one() ? self->other : self->context;
    tg_dataset *rows = tg_dataset_tensors(context, some_values(context, TG_F32, TG_DIMS(SAMPLES, FEATURES)), TG_NONE);
    tg_dataset *given = OR_NULL(rows);
    tg_loader_options *options = TG_LOADER(.batch_size = ONE_OF(int64_t, 2, 3, 4, 0, 1, -1, INT64_MAX));
    options->shuffle = below(2), options->drop_last = below(2), options->seed = below(4);
    options->rank = is_odd_one(), options->rank_count = is_odd_one();
    options = some_options(options);
    tg_loader_destroy(self->loader);
    self->loader = NULL;
    if (self->in_group) {
        self->loader = tg_dist_loader_create(self->dist, given, options);
        check_made(self->loader != NULL);
    } else if (self->has_joined) {
        bool has_rank = options && options->size == sizeof *options && (options->rank || options->rank_count);
        if (!given || context != self->context || has_rank || self->is_closed)
            expect_refusal();
        self->loader = is_well() ? tg_loader_create(given, options) : NULL;
        would_agree();
    }
    tg_dataset_destroy(rows);
}

static void broadcast(void) {
    tg_layer *model = some_model();
    if (self->in_group)
        check_status(tg_dist_broadcast_model(self->dist, model));
    else
        would_accept(model);
}

static void average_alone(tg_layer *model, size_t samples) {
    tg_state_dict *dict = would_accept(model) && !samples ? tg_layer_state_dict(model) : NULL;
    for (size_t i = 0; dict && i < dict->count; i++)
        tg_zero_grad(dict->entries[i].tensor);
    tg_free(dict);
}

static void average(void) {
    tg_layer *model = some_model();
    size_t samples = some_samples();
    if (self->in_group)
        check_status(tg_dist_average_gradients(self->dist, model, samples));
    else
        average_alone(model, samples);
}

static void backward(void) {
    tg_layer *model = some_model();
    size_t samples = some_samples();
    tg_tensor root = this_or_odd(some_loss());
    if (self->in_group) {
        check_status(tg_dist_backward(self->dist, model, root, samples));
    } else if (self->has_joined) {
        if (root.context == self->context)
            tg_backward(root);
        else if (root.context || root.id)
            expect_refusal();
        average_alone(model, samples);
    }
}

static void sum(void) {
    double value = some_real();
    self->number = self->in_group ? tg_dist_sum(self->dist, value) : would_agree() ? value : NAN;
}

/* Weighting by a power of two rounds nothing. */
static void mean(void) {
    double value = ONE_OF(double, 0.1, -3, 0, 1e39, INFINITY, NAN);
    size_t samples = ONE_OF(size_t, 1, 4, 0, SIZE_MAX / 2 + 1);
    self->number = self->in_group ? tg_dist_mean(self->dist, value, samples) : would_agree() && samples ? value : NAN;
}

static void sum_tensor(void) {
    tg_dtype dtype = (tg_dtype)below(TG_I64 + 1);
    tg_tensor term = some_values(self->context, dtype, ONE_OF(tg_dims, TG_DIMS(2, 3), TG_NO_DIMS, TG_DIMS(0)));
    term = this_or_odd(dtype != TG_I64 && below(2) ? tg_parameter(term) : term);
    if (self->in_group) {
        self->result = tg_dist_sum_tensor(self->dist, term);
        check_made(tg_is_valid(self->result));
        require(!tg_requires_grad(self->result));
    } else {
        tg_tensor copy = self->has_joined ? tg_copy_to(self->context, term) : TG_NONE;
        self->result = would_agree() ? copy : TG_NONE;
    }
}

static void use_checkpoint(bool loads) {
    tg_state_entry entry = {is_odd_one() ? ONE_OF(const char *, NULL, "", "%n\xff") : "best", TG_NONE, TG_STATE_BUFFER};
    entry.tensor = this_or_odd(self->extra);
    const tg_state_dict dict = {OR_NULL(&entry), 1}, *extra = OR_NULL(&dict);
    tg_checkpoint *parts = TG_CHECKPOINT(.model = some_model(), .extra_count = 1);
    parts->extras = OR_NULL(&extra);
    parts->optimizer = is_odd_one() ? ONE_OF(tg_optimizer *, NULL, self->foreign_optimizer) : self->optimizer;
    parts->schedule = is_odd_one() ? NULL : self->schedule;
    parts->loader = is_odd_one() ? NULL : self->loader;
    parts->ema = self->ema, parts->lbfgs = self->lbfgs;
    parts->allow_no_file = below(4) < 3 && tg_is_valid(entry.tensor); /* A group looks at it even without a file. */
    parts->allow_changes = is_odd_one() ? below(64) : 0;
    parts = some_options(parts);
    const char *path = is_odd_one() ? ONE_OF(const char *, "", "no/folder", NULL) : "saved";
    if (self->in_group) {
        check_status((loads ? tg_dist_checkpoint_load : tg_dist_checkpoint_save)(self->dist, parts, path));
    } else if (would_accept(parts && parts->size == sizeof *parts ? parts->model : NULL)) {
        (loads ? tg_checkpoint_load : tg_checkpoint_save)(parts, path);
        would_agree();
    }
}

static void save(void) { use_checkpoint(false); }

static void load(void) { use_checkpoint(true); }

typedef void (*action)(void);

static const action group_calls[] = {meet, make_loader, broadcast, average, backward, backward, sum,
                                     mean, sum_tensor,  save,      save,    load,     load};

/* What a program does between them */

static tg_tensor call_the_group(void *user, const tg_tensor *inputs) {
    (void)user, (void)inputs;
    PICK(group_calls)();
    return TG_NONE;
}

/* A step refuses other calls of a group than of a twin without one. */
static void capture_a_call(void) {
    must_match = false;
    tg_step *step = tg_step_create_with(self->context, call_the_group, NULL, TG_STEP(.planned = below(2)));
    for (int run = 0; run < 3; run++)
        tg_step_run(step, NULL, 0);
    tg_step_destroy(step);
}

static void train(void) {
    tg_layer *child = tg_layer_child_at(self->model, below(3));
    switch (below(12)) {
    case 0: tg_backward(some_loss()); break;
    case 1: tg_optimizer_zero_grad(self->optimizer); break;
    case 2: tg_schedule_step(self->schedule), tg_ema_update(self->ema); break;
    case 3: (below(2) ? tg_layer_freeze : tg_layer_unfreeze)(child); break;
    case 4: (below(2) ? tg_layer_eval : tg_layer_train)(child); break;
    case 5: tg_fill(self->extra, some_real()), tg_next_key(self->context); break;
    case 6: below(4) < 3 ? (void)tg_fail(self->context, TG_ERROR_IO, "100%% full") : capture_a_call(); break;
    default: tg_optimizer_step(self->optimizer);
    }
}

static void build_model(void) {
    tg_context *context = self->context;
    self->model = tg_nn_sequential(context, NULL, 0);
    tg_layer *first = tg_layer_add(self->model, NULL, tg_nn_linear(context, FEATURES, FEATURES, NULL));
    tg_layer_add(self->model, NULL, below(2) ? tg_nn_batch_norm(context, FEATURES, NULL) : tg_nn_dropout(context, 0.5));
    tg_layer *head = tg_layer_add(self->model, NULL, tg_nn_linear(context, FEATURES, FEATURES, NULL));
    if (below(4) == 3)
        tg_layer_add_parameter(head, "weight", tg_layer_tensor(first, "weight"));
    if (below(4) == 3)
        tg_layer_add_parameter(head, "unused", tg_zeros(context, TG_F32, TG_DIMS(below(2))));
    self->dtype = ONE_OF(tg_dtype, TG_F32, TG_F64, TG_F16, TG_BF16);
    tg_layer_to(self->model, self->dtype);
}

static void begin(void) {
    const tg_context_options *options = TG_CONTEXT(.threads = 1, .allocator = {allocate, release, NULL});
    self->context = (self->in_group ? tg_dist_context_create : tg_context_create)(options);
    self->other = tg_context_create(options);
    self->file = tg_memory_file_create(self->context, NULL, 0, "saved");
    self->extra = tg_zeros(self->context, TG_F64, TG_DIMS(2));
    self->foreign_model = tg_nn_linear(self->other, 1, 1, NULL);
    self->foreign_optimizer = tg_sgd(self->foreign_model, NULL);
    build_model();
    self->optimizer = (below(2) ? tg_adam : tg_sgd)(self->model, NULL);
    self->schedule = below(2) ? tg_lr_step(self->optimizer, 2, 0.5) : NULL;
    self->ema = below(4) == 3 ? tg_ema_create(self->model, NULL) : NULL;
    self->lbfgs = self->dtype == TG_F64 && below(4) == 3 ? tg_lbfgs_create_for(self->model, NULL) : NULL;
    require(is_well());
    join();
}

static void make_context(void) {
    tg_context_options *options = TG_CONTEXT(.allocator = {allocate, release, NULL});
    options->device = ONE_OF(const char *, NULL, "cpu", "cuda", "cuda:1", "");
    options->threads = ONE_OF(int, 1, 0, -1, INT32_MAX);
    tg_context *context = (self->in_group ? tg_dist_context_create : tg_context_create)(some_options(options));
    self->number = tg_error_status(context);
    tg_context_destroy(context);
}

static void end(void) {
    leave();
    tg_loader_destroy(self->loader);
    tg_lbfgs_destroy(self->lbfgs);
    tg_ema_destroy(self->ema);
    tg_schedule_destroy(self->schedule);
    tg_optimizer_destroy(self->optimizer);
    tg_optimizer_destroy(self->foreign_optimizer);
    tg_layer_destroy(self->model);
    tg_layer_destroy(self->foreign_model);
    tg_memory_file_destroy(self->file);
    tg_context_destroy(self->context);
    tg_context_destroy(self->other);
}

/* Comparing the twins */

static void compare_tensors(tg_tensor a, tg_tensor b) {
    require(tg_is_valid(a) == tg_is_valid(b));
    if (!tg_is_valid(a))
        return;
    require(tg_dtype_of(a) == tg_dtype_of(b) && tg_dims_equal(tg_shape(a), tg_shape(b)));
    double values[2][MOST_ELEMENTS];
    size_t count = tg_numel(a);
    require(count <= MOST_ELEMENTS && !tg_read(a, TG_F64, values[0], count) && !tg_read(b, TG_F64, values[1], count));
    require(memcmp(values[0], values[1], count * sizeof(double)) == 0);
}

static void compare_models(const tg_layer *model, const tg_layer *reference) {
    tg_state_dict *got = tg_layer_state_dict(model), *want = tg_layer_state_dict(reference);
    for (size_t i = 0; i < want->count; i++) {
        tg_tensor a = got->entries[i].tensor, b = want->entries[i].tensor;
        require(tg_requires_grad(a) == tg_requires_grad(b) && tg_has_grad(a) == tg_has_grad(b));
        compare_tensors(a, b);
        if (tg_has_grad(a))
            compare_tensors(tg_grad(a), tg_grad(b));
    }
    tg_free(got);
    tg_free(want);
}

/* The optimizer, the schedule and the loader show in later steps, and in the file. */
static void compare(const twin *a, const twin *b) {
    compare_models(a->model, b->model);
    compare_tensors(a->extra, b->extra);
    compare_tensors(a->result, b->result);
    require(a->number == b->number || (isnan(a->number) && isnan(b->number)));
    tg_memory_content got = tg_memory_file_content(a->file), want = tg_memory_file_content(b->file);
    require(got.size == want.size && (!got.size || memcmp(got.data, want.data, got.size) == 0));
}

/* Only the twin in the group is refused memory. From then on it runs alone. */
static void run_on_both(twin *twins, action chosen, uint32_t refused_request) {
    choices start = input;
    self = &twins[0];
    failing_allocation = refused_request;
    chosen();
    failing_allocation = 0;
    bool went_well = is_well();
    require(went_well == (*tg_error(self->context) == '\0'));
    if (!must_match)
        return;
    input = start;
    self = &twins[1];
    chosen();
    require(is_well() == went_well);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input = (choices){data, data + size};
    twin twins[2] = {{.in_group = true}};
    must_match = true;
    run_on_both(twins, begin, 0);
    for (int call = 0; call < MOST_CALLS && input.next < input.end; call++) {
        uint32_t kind = below(16), refused_request = below(32) == 31 ? 1 + below(256) : 0;
        run_on_both(twins,
                    kind < 10   ? PICK(group_calls)
                    : kind < 14 ? train
                    : kind < 15 ? join
                                : make_context,
                    refused_request);
        bool has_failed = tg_error_status(twins[0].context) != TG_OK;
        if (has_failed && is_odd_one())
            continue;
        for (int i = 0; i < 2; i++)
            tg_clear_error(twins[i].context), tg_clear_error(twins[i].other);
        if (must_match)
            compare(&twins[0], &twins[1]);
        if (has_failed && !is_odd_one())
            run_on_both(twins, join, 0);
    }
    for (self = twins; self < twins + 2; self++)
        end();
    require(live_blocks == 0);
    return 0;
}

/* MPI cannot start twice, so the group that starts it lasts as long as the process. */
static tg_context *first_context;
static tg_dist *first_group;

/* LeakSanitizer checks only once. Here MPI still points to the memory that it loses when it ends. */
static void end_mpi(void) {
    __lsan_do_leak_check();
    require(tg_dist_destroy(first_group) == TG_OK);
    tg_context_destroy(first_context);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 1); /* No daemon, and no network. */
    setenv("OMPI_MCA_pml", "ob1", 1);
    setenv("OMPI_MCA_btl", "self", 1);
    setenv("OMPI_MCA_opal_signal", "", 1); /* Its handlers would keep libFuzzer from saving a failing input. */
    setenv("HWLOC_COMPONENTS", "-gl,-opencl", 1);
    __lsan_disable(); /* Open MPI leaks as it starts. */
    first_context = tg_context_create(TG_CONTEXT(.threads = 1));
    first_group = tg_dist_create(first_context, NULL);
    __lsan_enable();
    require(first_group && atexit(end_mpi) == 0);
    return 0;
}
