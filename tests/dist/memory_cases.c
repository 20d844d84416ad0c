/*
 * Each call of a group, with each of one rank's requests for memory refused in turn: alone, and with all later ones.
 * The ranks must all run out of memory, or else all get the results of a run in which nothing was refused. Either way
 * nothing leaks, and each tensor of each rank's model is as it was or as it was to become.
 */
#include "fixture.h"
#include "release/digest.h"

enum { MOST_TENSORS = 16 };

static struct {
    size_t requests, first_refused; /* counted from 1; none for 0 */
    bool stays_dry;
    size_t refused_bytes;
} drought;

/* The cache asks once more after it has emptied itself, and that is the same request. */
static void *allocate(void *user, size_t bytes) {
    bool refused =
        drought.first_refused && (bytes == drought.refused_bytes || ++drought.requests == drought.first_refused ||
                                  (drought.stays_dry && drought.requests > drought.first_refused));
    drought.refused_bytes = refused && bytes != drought.refused_bytes ? bytes : 0;
    return refused ? NULL : ledger_allocate(user, bytes);
}

static const tg_context_options *context_options(void) {
    static tg_context_options options;
    options = *TG_CONTEXT(.threads = 1, .allocator = {allocate, ledger_release, &accounts});
    return &options;
}

typedef struct scene {
    training run;
    tg_tensor loss, result;
    double number;
} scene;

typedef tg_status group_call(scene *self);

static tg_status join_and_leave(scene *self) {
    tg_context *context = tg_dist_context_create(context_options());
    tg_dist *group = tg_dist_create(context, NULL);
    self->number = tg_dist_rank(group) + tg_dist_rank_count(group);
    tg_dist_destroy(group);
    tg_status status = tg_error_status(context);
    tg_context_destroy(context);
    return status;
}

static tg_status make_loader(scene *self) {
    tg_dataset *data = training_data(self->run.context, SAMPLES);
    tg_loader *loader = tg_dist_loader_create(self->run.dist, data, TG_LOADER(.shuffle = true));
    self->number = (double)tg_loader_sample_count(loader);
    tg_loader_destroy(loader);
    tg_dataset_destroy(data);
    return tg_error_status(self->run.context);
}

static tg_status broadcast(scene *self) { return tg_dist_broadcast_model(self->run.dist, self->run.model); }

static tg_status average(scene *self) { return tg_dist_average_gradients(self->run.dist, self->run.model, 2); }

static tg_status backward(scene *self) { return tg_dist_backward(self->run.dist, self->run.model, self->loss, 2); }

static tg_status sum_up(scene *self) {
    self->number = tg_dist_sum(self->run.dist, rank);
    self->number += tg_dist_mean(self->run.dist, rank, 1);
    self->result = tg_dist_sum_tensor(self->run.dist, self->loss);
    return tg_dist_barrier(self->run.dist);
}

static tg_status save(scene *self) {
    tg_checkpoint parts = training_checkpoint(&self->run);
    tg_optimizer_zero_grad(self->run.optimizer);
    return tg_dist_checkpoint_save(self->run.dist, &parts, "saved");
}

static tg_status load(scene *self) {
    tg_checkpoint parts = training_checkpoint(&self->run);
    return tg_dist_checkpoint_load(self->run.dist, &parts, "saved");
}

/* The ranks get different gradients and statistics. In f16, reading and writing them takes memory. */
static scene begin(tg_context *context, group_call *call) {
    scene self = {.run = training_begin(context, tg_dist_create(context, NULL), TG_F16, WITH_NORM_AND_DROPOUT)};
    if (call == load)
        save(&self);
    tg_batch batch;
    tg_loader_next(self.run.loader, &batch);
    self.loss = tg_cross_entropy(tg_forward(self.run.model, tg_batch_inputs(batch)), tg_batch_targets(batch), NULL);
    tg_backward_with(self.loss, TG_BACKWARD(.keep_graph = true));
    assert_ok(context);
    return self;
}

typedef struct model_hashes {
    uint64_t at[MOST_TENSORS];
} model_hashes;

/* A rank moves to its own random stream only once all has arrived, so that is left out. */
static model_hashes hashes_of(const tg_layer *model) {
    model_hashes hashes = {0};
    tg_state_dict *dict = tg_layer_state_dict(model);
    assert_in_range(dict->count, 1, MOST_TENSORS);
    for (size_t i = 0; i < dict->count; i++)
        hashes.at[i] = dict->entries[i].role == TG_STATE_RANDOM ? 0 : hash_tensor(0, dict->entries[i].tensor);
    tg_free(dict);
    return hashes;
}

typedef struct outcome {
    tg_status status;
    int was_refused;
    model_hashes before, after;
    uint64_t results;
} outcome;

static outcome run_once(group_call *call, int victim, size_t first_refused, bool stays_dry) {
    size_t live_blocks = accounts.live_blocks;
    tg_context *context = tg_context_create(context_options());
    tg_memory_file *file = tg_memory_file_create(context, NULL, 0, "saved");
    scene self = begin(context, call);
    outcome got = {.before = hashes_of(self.run.model)};
    tg_empty_cache(context);
    drought.requests = drought.refused_bytes = 0;
    drought.first_refused = rank == victim ? first_refused : 0;
    drought.stays_dry = stays_dry;
    got.status = call(&self);
    got.was_refused = drought.requests >= first_refused;
    drought.first_refused = 0;

    int of_victim[] = {(int)got.status, got.was_refused};
    MPI_Bcast(of_victim, 2, MPI_INT, victim, MPI_COMM_WORLD);
    assert_int_equal(got.status, of_victim[0]);
    got.was_refused = of_victim[1];
    tg_dist_destroy(self.run.dist);
    tg_clear_error(context);
    got.after = hashes_of(self.run.model);
    got.results = hash_word(tg_memory_file_content(file).size, (uint64_t)(got.status ? 0 : self.number * 6));
    got.results = hash_state(got.results, tg_layer_state_dict(self.run.model));
    got.results = tg_is_valid(self.result) ? hash_tensor(got.results, self.result) : got.results;
    training_end(&self.run);
    tg_memory_file_destroy(file);
    tg_context_destroy(context);
    assert_int_equal(accounts.live_blocks, live_blocks);
    return got;
}

/* Returns whether the call made that many requests. */
static bool refuse(group_call *call, int victim, size_t request, bool stays_dry, const outcome *wanted) {
    outcome got = run_once(call, victim, request, stays_dry);
    if (got.status == TG_OK)
        assert_int_equal(got.results, wanted->results);
    else
        assert_true(got.status == TG_ERROR_MEMORY && got.was_refused);
    for (size_t i = 0; i < MOST_TENSORS; i++)
        assert_true(got.after.at[i] == got.before.at[i] || got.after.at[i] == wanted->after.at[i]);
    return got.was_refused;
}

static void refuse_each_request(void **state) {
    if (ranks > 2 || strcmp(device, "cpu") != 0) /* A third rank does what the second does. */
        skip();
    group_call *call = *(group_call **)*state;
    outcome wanted = run_once(call, 0, 0, false);
    assert_int_equal(wanted.status, TG_OK);
    size_t stride = 100 / trial_count(100);
    for (int victim = 0; victim < ranks; victim++) {
        size_t request = 1;
        for (; refuse(call, victim, request, true, &wanted); request += stride)
            refuse(call, victim, request, false, &wanted);
        assert_true(request > 1 || (call == save && victim > 0)); /* Only rank 0 writes. */
    }
}

#define MEMORY_TEST(call)                                                                                              \
    {                                                                                                                  \
        "refused_memory_in_" #call, refuse_each_request, NULL, NULL, &(group_call *) { call }                          \
    }

int run_memory_cases(void) {
    const struct CMUnitTest memory[] = {
        MEMORY_TEST(join_and_leave), MEMORY_TEST(make_loader), MEMORY_TEST(broadcast), MEMORY_TEST(average),
        MEMORY_TEST(backward),       MEMORY_TEST(sum_up),      MEMORY_TEST(save),      MEMORY_TEST(load),
    };
    return cmocka_run_group_tests(memory, NULL, NULL);
}
