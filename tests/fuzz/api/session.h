/* What one input of the API fuzzer has made so far, and the arguments that its calls draw. */
#ifndef TESTS_FUZZ_API_SESSION_H
#define TESTS_FUZZ_API_SESSION_H

#include "../choices.h"
#include <tapegrad/tapegrad.h>

enum { TENSORS = 8, OBJECTS = 2, MOST_CALLS = 48, MOST_ELEMENTS = 512, MEMORY_LIMIT = 1 << 18 };

/* Released handles and ended scopes stay in their places. */
typedef struct session {
    tg_context *context, *other;
    int calls, callback_depth;
    uint32_t failing_allocation; /* counts down; 0 for none */
    size_t live_blocks;
    tg_tensor tensors[TENSORS], last, retained[MOST_CALLS];
    size_t retained_count;
    tg_scope scopes[OBJECTS];
    const tg_user_op *ops[OBJECTS]; /* mostly with one output and with two */
    tg_step *step;
    choices step_choices;
    tg_tape *tape;
    tg_layer *layers[OBJECTS]; /* none has a parent */
    tg_optimizer *optimizer;
    tg_schedule *schedule;
    tg_dataset *dataset;
    tg_loader *loader;
    tg_batch batch;
    tg_metrics *metrics;
    tg_confusion *confusion;
    tg_scores *scores;
    tg_ema *ema;
    tg_lbfgs *lbfgs;
    tg_tensor searched; /* one of its parameters */
    tg_owner *owner;
    tg_memory_file *memory_file;
} session;

extern session now;

/* Each is mostly ordinary, and sometimes extreme or wrong. */
tg_context *some_context(void);
tg_tensor some_tensor(void);
tg_tensor some_optional_tensor(void);
tg_dtype some_dtype(void);
int64_t some_integer(void);
int some_axis(void);
int some_member(int count); /* of an enumeration */
tg_dims some_list(int usual_count);
tg_dims some_optional_list(int usual_count);
tg_dims some_axes(int usual_count);
int64_t zero_or_some(void);
int64_t usually(int64_t usual);
double usual_real(double usual);
tg_activation some_activation(void);
tg_optional some_optional(void);
const char *some_name(void);
const char *some_path(void);
tg_attribute some_attribute(void);
tg_layer *some_layer(void);
const tg_interpolate_options *some_interpolation(tg_interpolate_options *options, int axes);
FILE *some_stream(void);
void *some_options(void *options);

/* Mostly a new leaf that suits an op on `like`. */
tg_tensor fitting(tg_tensor like, tg_dims shape);
tg_tensor optional_fitting(tg_tensor like, tg_dims shape);
tg_tensor of_rank(int rank);
tg_tensor indices_below(int64_t limit, tg_dims shape);

/* These raise no error of their own, so that the call under test meets the wrong handle or axis. */
tg_dims shape_of(tg_tensor x);
int64_t *entry_at(tg_dims *shape, int axis);

/* A failure must leave an error, and the status that a call returns must be the one that it leaves. */
tg_tensor keep(tg_tensor made);
void check_status(tg_context *context, tg_status status);
void *check_made(tg_context *context, void *object);
void check_text(const char *text); /* NULL, or it has an end */
void use_state(tg_state_dict *state);

/* Keeps an op's result, and often takes its first or second derivatives. */
void keep_result(tg_tensor made);

/* What a callback does before it returns: calls of its own. */
void call_back(void);
void some_hook(void *user, tg_layer *layer, tg_tensor *tensors, size_t count);

/* Each makes one call, or a few that belong together. */
void make_tensor(void), run_op(void), run_reduction(void), run_movement(void), run_indexing(void), run_sampling(void);
void run_window_op(void), run_trained_op(void), run_loss(void), run_sequence_op(void);
void use_tensor(void), initialise(void), use_gradients(void), use_context(void), use_values(void);
void use_callbacks(void), use_derivatives(void), use_tape(void);
void make_layer(void), use_layer(void), make_graph(void), use_graph(void);
void use_optimizer(void), use_schedule(void), train(void), use_ema(void), use_lbfgs(void), fit(void), use_owner(void);
void make_dataset(void), use_loader(void), use_reports(void), use_files(void);

#endif
