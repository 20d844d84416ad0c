/* The training loop. */
#include "fit/history.h"
#include "fit/task.h"
#include "io/file.h"
#include "io/memory.h"
#include "runtime/client/status.h"
#include "system/clock.h"
#include <inttypes.h>
#include <math.h>
#include <tapegrad/core.h>
#include <tapegrad/owner.h>

enum { DEFAULT_EPOCHS = 10 };
#define DEFAULT_RATE 3e-3

typedef struct run {
    tgi_task task;
    const tg_fit_options *options;
    tgi_history history;
    tg_checkpoint parts;
    tg_owner *owner;
    tg_step *step;        /* If it is planned. */
    tg_position position; /* Of the loader, after the last finished batch. */
    double started, steps_at_start;
    bool is_cancellable, was_cancelled;
} run;

/* A run is cancelled only where it could resume: while it gets a batch, and while it validates. */
static void allow_cancel(const run *self) { tg_set_cancellable(self->task.context, self->is_cancellable); }

static void defer_cancel(run *self) {
    tg_set_cancellable(self->task.context, false);
    self->was_cancelled = tg_error_status(self->task.context) == TG_ERROR_CANCELLED;
}

static bool check_options(tgi_task *task, const tg_loader *loader) {
    tg_fit_options *options = &task->options;
    options->epochs = options->epochs ? options->epochs : DEFAULT_EPOCHS;
    const char *fault = NULL;
    if (options->epochs < 0 || options->epochs > INT64_MAX / (int64_t)tg_loader_batch_count(loader))
        fault = "epochs must be at least 1, and their steps must fit in 63 bits";
    else if (!(options->learning_rate >= 0) || !(options->max_grad_norm >= 0))
        fault = "learning_rate and max_grad_norm must not be negative";
    else if (options->optimizer && options->learning_rate != 0)
        fault = "learning_rate is for the default optimizer; give yours its own";
    else if (options->optimizer && tg_optimizer_context(options->optimizer) != task->context)
        fault = "the optimizer is not of the model's context";
    else if (options->schedule && tg_schedule_optimizer(options->schedule) != options->optimizer)
        fault = "optimizer must be the one that the schedule drives";
    else if (options->validation == loader)
        fault = "validation must be another loader than the one that trains";
    if (fault)
        tg_fail(task->context, TG_ERROR_ARGUMENT, "fit: %s", fault);
    return !fault;
}

static int64_t total_steps(const run *self) {
    return self->options->epochs * (int64_t)tg_loader_batch_count(self->parts.loader);
}

static void make_optimizer(run *self) {
    double rate = self->options->learning_rate != 0 ? self->options->learning_rate : DEFAULT_RATE;
    self->owner = tg_owner_create(self->task.context);
    self->parts.optimizer =
        TG_OWN(self->owner, tg_adamw(self->task.model, TG_OPTIMIZER(.learning_rate = TG_SET(rate))));
    self->parts.schedule = TG_OWN(self->owner, tg_lr_one_cycle(self->parts.optimizer, total_steps(self), NULL));
}

static tg_tensor learn(void *user, const tg_tensor *given) {
    const run *self = user;
    tg_optimizer *optimizer = self->parts.optimizer;
    tg_optimizer_zero_grad(optimizer);
    tg_fit_batch batch = tgi_task_forward(&self->task, given);
    tg_tensor loss = tgi_task_loss(&self->task, &batch);
    tg_backward(tg_optimizer_scale_loss(optimizer, loss));
    if (self->options->max_grad_norm > 0)
        tg_clip_grad_norm(optimizer, self->options->max_grad_norm);
    tg_optimizer_step(optimizer);
    return loss;
}

static double train_on(run *self, tg_batch batch) {
    const tgi_task *task = &self->task;
    tg_scope scope = tg_scope_begin(task->context);
    tgi_task_take(task, batch);
    double loss = tg_item(self->step ? tg_step_run(self->step, task->tensors, task->input_count + task->target_count)
                                     : learn(self, task->tensors));
    tg_scope_end(scope);
    if (!isfinite(loss))
        tg_fail(task->context, TG_ERROR_NOT_FINITE,
                "fit: the loss is %s at step %.0f; the learning rate is too high, the data is not finite, or no "
                "target of the batch counts",
                isnan(loss) ? "NaN" : "infinite", self->history.tally.steps + 1);
    tg_schedule_step(self->parts.schedule);
    return loss;
}

static bool goes_on(const run *self, bool (*callback)(void *, const tg_fit_state *)) {
    if (!callback || !tgi_task_ok(&self->task))
        return tgi_task_ok(&self->task);
    tg_fit_state state = tgi_history_state(&self->history);
    tg_scope scope = tg_scope_begin(self->task.context);
    bool answer = callback(self->options->user, &state);
    tg_scope_end(scope);
    return answer && tgi_task_ok(&self->task);
}

static bool next_batch(run *self, tg_batch *batch) {
    if (!tgi_task_ok(&self->task))
        return false;
    self->position = tg_loader_position(self->parts.loader);
    allow_cancel(self);
    bool has_batch = tg_loader_next(self->parts.loader, batch);
    defer_cancel(self);
    return has_batch;
}

/* Returns whether it came to the epoch's end. */
static bool train_epoch(run *self) {
    tg_loader *loader = self->parts.loader;
    tgi_tally *tally = &self->history.tally;
    tg_progress *bar = tg_progress_begin(self->task.context, tg_loader_sample_count(loader), self->options->progress,
                                         "epoch %zu/%" PRId64, self->history.count + 1, self->options->epochs);
    tg_progress_skip(bar, (size_t)tg_loader_position(loader).sample);
    bool whole = true;
    for (tg_batch batch; whole && next_batch(self, &batch);) {
        double loss = train_on(self, batch);
        if (!tgi_task_ok(&self->task))
            break;
        tally->steps++;
        tally->loss_sum += (double)batch.size * loss;
        tally->samples += (double)batch.size;
        tg_progress_update(bar, batch.size, loss);
        whole = goes_on(self, self->options->after_batch);
    }
    tg_progress_end(bar);
    return whole && tgi_task_ok(&self->task);
}

/* NULL where the score is only the loss again. */
static const char *score_name(const run *self) {
    const tg_fit_options *options = self->options;
    if (!options->score && !options->confusion)
        return NULL;
    if (options->score_name || options->score)
        return options->score_name ? options->score_name : "score";
    return self->history.tally.has_masks != 0 ? "mean IoU" : "accuracy";
}

static void log_epoch(const run *self, size_t index) {
    tg_metrics *metrics = self->options->metrics;
    const tgi_epoch *epoch = &self->history.epochs[index];
    int64_t number = (int64_t)index + 1;
    tg_metrics_log(metrics, "loss/train", number, epoch->loss);
    if (!metrics || !self->options->validation)
        return;
    tg_metrics_log(metrics, "loss/validation", number, epoch->validation.loss);
    char *name = score_name(self) ? tgi_format(self->task.context, "%s/validation", score_name(self)) : NULL;
    if (name)
        tg_metrics_log(metrics, name, number, epoch->validation.score);
    tg_free(name);
}

static void print_epoch(const run *self) {
    FILE *stream = self->options->progress;
    tg_fit_state state = tgi_history_state(&self->history);
    bool is_last = state.epoch >= self->options->epochs;
    if (self->options->validation) {
        fprintf(stream, "  validation loss %#.4g", state.validation.loss);
        if (score_name(self))
            fprintf(stream, "  %s %#.4g", score_name(self), state.validation.score);
        fputs(state.best_epoch == state.epoch ? "  (best)" : "", stream);
    }
    double steps = self->history.tally.steps, done = steps - self->steps_at_start;
    if (!is_last && done > 0) {
        double seconds = (tgi_seconds() - self->started) / done * ((double)total_steps(self) - steps);
        long left = lround(fmin(fmax(seconds, 0), 1e9));
        fprintf(stream, "  %ld:%02ld:%02ld left in all", left / 3600, left / 60 % 60, left % 60);
    }
    if (self->options->validation || (!is_last && done > 0))
        fputc('\n', stream);
    fflush(stream);
}

static bool end_epoch(run *self) {
    tg_loader *validation = self->options->validation;
    allow_cancel(self);
    tg_evaluation result = validation ? tgi_task_evaluate(&self->task, validation) : (tg_evaluation){NAN, NAN};
    defer_cancel(self);
    if (tgi_task_ok(&self->task)) {
        self->history.tally.has_masks = self->task.has_masks;
        tgi_history_add(&self->history, result);
    }
    if (!tgi_task_ok(&self->task))
        return false;
    log_epoch(self, self->history.count - 1);
    if (self->options->progress)
        print_epoch(self);
    return goes_on(self, self->options->after_epoch);
}

static bool has_checkpoint(const run *self) {
    const char *path = self->options->checkpoint;
    const tg_memory_file *in_memory = tg_memory_file_find(self->task.context, path);
    return in_memory ? tg_memory_file_content(in_memory).data != NULL : path && tgi_is_file(path);
}

static void prepare(run *self) {
    const tg_fit_options *options = self->options;
    if (!options->optimizer)
        make_optimizer(self);
    if (options->validation)
        tgi_history_track(&self->history, self->task.model);
    if (options->planned)
        self->step = tg_step_create_with(self->task.context, learn, self, TG_STEP(.planned = true));
    if (has_checkpoint(self) && tgi_task_ok(&self->task))
        tgi_history_load(&self->history, self->parts, options->checkpoint);
    else
        tg_loader_seek(self->parts.loader, (tg_position){tg_loader_position(self->parts.loader).epoch, 0});
    for (size_t i = 0; i < self->history.count; i++)
        log_epoch(self, i);
    self->started = tgi_seconds();
    self->steps_at_start = self->history.tally.steps;
}

/* An epoch whose validation was cancelled is not over. A failure to save takes the place of the error. */
static void stop_cancelled(const run *self) {
    tgi_error error = tgi_take_error(self->task.context);
    tg_loader_seek(self->parts.loader, self->position);
    if (self->options->checkpoint)
        tgi_history_save(&self->history, self->parts, self->options->checkpoint);
    tg_fail(self->task.context, error.status, "fit: %s", error.message);
}

static void train(run *self) {
    const tg_fit_options *options = self->options;
    for (bool more = tgi_task_ok(&self->task); more && (int64_t)self->history.count < options->epochs;) {
        more = train_epoch(self) && end_epoch(self);
        if (options->checkpoint && tgi_task_ok(&self->task))
            tgi_history_save(&self->history, self->parts, options->checkpoint);
    }
    if (self->was_cancelled)
        stop_cancelled(self);
    tg_step_destroy(self->step);
    tg_optimizer_zero_grad(self->parts.optimizer);
    if (tgi_task_ok(&self->task))
        tgi_history_restore_best(&self->history);
}

tg_fit_state tg_fit(tg_layer *model, tg_loader *loader, const tg_fit_options *options) {
    run self = {.options = &self.task.options};
    if (tgi_task_begin(&self.task, "fit", model, loader, options) && check_options(&self.task, loader)) {
        self.history.context = self.task.context;
        self.parts = *TG_CHECKPOINT(.model = model, .optimizer = self.options->optimizer, .loader = loader,
                                    .schedule = self.options->schedule, .allow_changes = self.options->allow_changes);
        tg_scope scope = tg_scope_begin(self.task.context);
        self.is_cancellable = tg_set_cancellable(self.task.context, false);
        prepare(&self);
        train(&self);
        allow_cancel(&self);
        tg_scope_end(scope);
    }
    tg_fit_state state = tgi_history_state(&self.history);
    tgi_history_clear(&self.history);
    tg_owner_destroy(self.owner);
    tg_free(self.task.tensors);
    return state;
}
