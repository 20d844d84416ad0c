/* A pass over a loader in eval mode. */
#include "fit/task.h"
#include "runtime/client/options.h"
#include "runtime/client/status.h"
#include <stdlib.h>
#include <tapegrad/core.h>

typedef struct mode {
    uintptr_t layer;
    bool trains;
} mode;

/* Whether each layer trains. They are looked up by address, since a forward or a callback may add and remove layers. */
typedef struct modes {
    mode *at;
    size_t count;
} modes;

static int by_layer(const void *a, const void *b) {
    uintptr_t first = ((const mode *)a)->layer, second = ((const mode *)b)->layer;
    return (first > second) - (first < second);
}

static void note_mode(void *user, tg_layer *layer) {
    modes *list = user;
    if (list->at)
        list->at[list->count] = (mode){(uintptr_t)layer, tg_layer_is_training(layer)};
    list->count++;
}

static void restore_mode(void *user, tg_layer *layer) {
    const modes *list = user;
    const mode *had = bsearch(&(mode){.layer = (uintptr_t)layer}, list->at, list->count, sizeof *had, by_layer);
    if (had && had->trains != tg_layer_is_training(layer))
        (had->trains ? tg_layer_train : tg_layer_eval)(layer);
}

/* Returns the modes that the layers had, for leave_eval_mode(). */
static modes enter_eval_mode(const tgi_task *task) {
    modes list = {0};
    tg_layer_visit(task->model, NULL, note_mode, &list);
    list = (modes){tg_allocate(task->context, list.count, sizeof(mode)), 0};
    if (tg_layer_visit(task->model, NULL, note_mode, &list) != TG_OK || !list.at) {
        tg_free(list.at);
        return (modes){0};
    }
    qsort(list.at, list.count, sizeof(mode), by_layer);
    tg_layer_eval(task->model);
    return list;
}

static void leave_eval_mode(const tgi_task *task, modes before) {
    if (!before.at)
        return;
    tgi_error error = tgi_take_error(task->context);
    tg_layer_visit(task->model, NULL, restore_mode, &before);
    if (error.status != TG_OK) {
        tg_clear_error(task->context);
        tg_fail(task->context, error.status, "%s", error.message);
    }
    tg_free(before.at);
}

static void count_classes(tgi_task *task, const tg_fit_batch *batch) {
    tg_loss_options loss;
    if (!tgi_read_options(task->context, "evaluate", &loss, sizeof loss, task->options.loss_options))
        return;
    tg_tensor targets = batch->targets[0];
    if (tgi_is_set(loss.ignore_index))
        targets = tg_where(tg_eq(targets, tg_full_like(targets, loss.ignore_index.value)),
                           tg_full_like(targets, TG_IGNORED_CLASS), targets);
    task->has_masks = tg_rank(targets) > 2;
    tg_confusion_add(task->options.confusion, batch->outputs[0], targets);
}

static double score_of(const tgi_task *task, double loss) {
    const tg_fit_options *options = &task->options;
    if (options->score) {
        tg_scope scope = tg_scope_begin(task->context);
        double score = options->score(options->user);
        tg_scope_end(scope);
        return score;
    }
    if (!options->confusion)
        return -loss;
    return task->has_masks ? tg_confusion_mean_iou(options->confusion) : tg_confusion_accuracy(options->confusion);
}

tg_evaluation tgi_task_evaluate(tgi_task *task, tg_loader *loader) {
    const tg_fit_options *options = &task->options;
    modes before = enter_eval_mode(task);
    tg_confusion_clear(options->confusion);
    tg_loader_seek(loader, (tg_position){0, 0});
    double sum = 0, samples = 0;
    for (tg_batch batch; tg_loader_next(loader, &batch);) {
        tg_scope scope = tg_no_grad_begin(task->context);
        tgi_task_take(task, batch);
        tg_fit_batch seen = tgi_task_forward(task, task->tensors);
        sum += (double)batch.size * tg_item(tgi_task_loss(task, &seen));
        samples += (double)batch.size;
        if (options->confusion && tgi_task_ok(task))
            count_classes(task, &seen);
        if (options->observe && tgi_task_ok(task))
            options->observe(options->user, &seen);
        tg_scope_end(scope);
    }
    tg_evaluation result = {sum / samples, tgi_task_ok(task) ? score_of(task, sum / samples) : NAN};
    leave_eval_mode(task, before);
    return tgi_task_ok(task) ? result : (tg_evaluation){NAN, NAN};
}

tg_evaluation tg_evaluate(tg_layer *model, tg_loader *loader, const tg_fit_options *options) {
    tgi_task task;
    tg_evaluation result = {NAN, NAN};
    if (tgi_task_begin(&task, "evaluate", model, loader, options)) {
        tg_position position = tg_loader_position(loader);
        result = tgi_task_evaluate(&task, loader);
        tg_loader_seek(loader, position);
    }
    tg_free(task.tensors);
    return result;
}
