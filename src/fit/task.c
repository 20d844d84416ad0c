#include "fit/task.h"

#include "runtime/client/options.h"
#include <tapegrad/core.h>
#include <tapegrad/graph.h>

static void check_loader(const tgi_task *task, const char *caller, const char *name, const tg_loader *loader) {
    if (tg_loader_context(loader) != task->context)
        tg_fail(task->context, TG_ERROR_HANDLE, "%s: %s is NULL or not of the model's context", caller, name);
    else if (tg_loader_input_count(loader) != task->input_count || tg_loader_target_count(loader) != task->target_count)
        tg_fail(task->context, TG_ERROR_ARGUMENT, "%s: %s has %zu inputs and %zu targets, and the loader %zu and %zu",
                caller, name, tg_loader_input_count(loader), tg_loader_target_count(loader), task->input_count,
                task->target_count);
}

bool tgi_task_begin(tgi_task *task, const char *caller, tg_layer *model, tg_loader *loader,
                    const tg_fit_options *options) {
    tg_context *context = model ? tg_layer_context(model) : tg_loader_context(loader);
    *task = (tgi_task){.context = context,
                       .model = model,
                       .input_count = tg_loader_input_count(loader),
                       .target_count = tg_loader_target_count(loader)};
    tg_fit_options *own = &task->options;
    if (!model)
        tg_fail(context, TG_ERROR_HANDLE, "%s: the model is NULL", caller);
    if (!tgi_task_ok(task) || !tgi_read_options(context, caller, own, sizeof *own, options))
        return false;
    check_loader(task, caller, "the loader", loader);
    if (own->validation)
        check_loader(task, caller, "validation", own->validation);
    if (own->loss && own->batch_loss)
        tg_fail(context, TG_ERROR_ARGUMENT, "%s: give loss or batch_loss, not both", caller);
    if (task->target_count == 0 && (!own->batch_loss || own->confusion))
        tg_fail(context, TG_ERROR_ARGUMENT, "%s: the data set has no targets, so it needs batch_loss and no confusion",
                caller);
    if (own->output_count > TG_MAX_GRAPH_TENSORS)
        tg_fail(context, TG_ERROR_ARGUMENT, "%s: output_count is %zu; no model has more than %d", caller,
                own->output_count, TG_MAX_GRAPH_TENSORS);
    if (!tgi_task_ok(task))
        return false;
    if (!own->output_count)
        own->output_count = tg_layer_is_graph(model) ? tg_graph_output_count(model) : 1;
    task->tensors = tg_allocate(context, task->input_count + task->target_count + own->output_count, sizeof(tg_tensor));
    return task->tensors != NULL;
}

void tgi_task_take(const tgi_task *task, tg_batch batch) {
    for (size_t i = 0; i < task->input_count; i++)
        task->tensors[i] = tg_batch_input_at(batch, i);
    for (size_t i = 0; i < task->target_count; i++)
        task->tensors[task->input_count + i] = tg_batch_target_at(batch, i);
}

tg_fit_batch tgi_task_forward(const tgi_task *task, const tg_tensor *given) {
    tg_tensor *outputs = task->tensors + task->input_count + task->target_count;
    size_t output_count = task->options.output_count;
    tg_forward_many(task->model, given, task->input_count, outputs, output_count);
    return (tg_fit_batch){given,        task->input_count,         outputs,
                          output_count, given + task->input_count, task->target_count};
}

tg_tensor tgi_task_loss(const tgi_task *task, const tg_fit_batch *batch) {
    const tg_fit_options *options = &task->options;
    if (!tgi_task_ok(task))
        return tg_poison(task->context);
    bool grad_enabled = tg_grad_enabled(task->context);
    tg_tensor loss = options->batch_loss ? options->batch_loss(options->user, batch)
                                         : (options->loss ? options->loss : tg_cross_entropy)(
                                               batch->outputs[0], batch->targets[0], options->loss_options);
    tg_set_grad_enabled(task->context, grad_enabled);
    if (loss.context != task->context || !tg_is_valid(loss) || tg_numel(loss) != 1)
        tg_fail(task->context, TG_ERROR_ARGUMENT, "the loss must be a live tensor with one element");
    return tgi_task_ok(task) ? loss : tg_poison(task->context);
}
