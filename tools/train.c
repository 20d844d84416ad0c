/* tapegrad train: chooses a recipe for a published model and a folder of images, and gives it to tg_fit(). */
#include "train.h"

#include "system/program.h"
#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_BATCH = 32, PIXEL_BATCH = 8, LEAST_EPOCHS = 10, MOST_EPOCHS = 50, WANTED_STEPS = 200, CACHE_MIB = 1024 };
enum { SHORT_RUN = 5 }; /* In epochs. */

#define RESUME_ADVICE "--resume needs the images and options of the first run"

static volatile sig_atomic_t stop_signal;

/* The first signal lets the step end and the checkpoint be saved. */
static void note_signal(int number) { stop_signal = number; }

static const char *in_folder(const training *run, const char *name) {
    return owned_text(&run->model, "%s/%s", run->folder, name);
}

static const char *folder_of(const training *run, const char *path) {
    return owned_text(&run->model, "%.*s.", (int)(name_in(path) - path), path);
}

static void check_destination(const training *run) {
    const char *out = run->line->out;
    if (tgi_entry_at(out).kind == TGI_FOLDER)
        tg_fail(run->model.context, TG_ERROR_IO, "%s: is a folder", out);
    else if (is_same_entry(out, run->model.path))
        tg_fail(run->model.context, TG_ERROR_ARGUMENT,
                "%s: the tuned model would replace the one that it starts from; give --out another file", out);
    check_can_create(run->model.context, folder_of(run, out), out);
}

/* The next run, and a resumed one, would take such a folder for a class. */
static bool is_among_classes(const training *run, const char *folder) {
    return !run->model.is_per_pixel && *name_in(folder) != '.' &&
           is_same_entry(folder_of(run, folder), run->line->data);
}

static void choose_folder(training *run) {
    const char *out = run->line->out, *name = name_in(out), *report = run->line->report;
    run->folder = report ? report
                         : owned_text(&run->model, "%.*s%s%.*s-report", (int)(name - out), out,
                                      is_among_classes(run, out) ? "." : "", (int)(strrchr(name, '.') - name), name);
    if (report && is_among_classes(run, report))
        tg_fail(run->model.context, TG_ERROR_ARGUMENT,
                "%s: the report would be taken for a class; give --report a folder outside %s", report,
                run->line->data);
}

static void find_checkpoint(training *run) {
    run->fit.checkpoint = in_folder(run, "checkpoint.safetensors");
    run->resumes = tgi_entry_at(run->fit.checkpoint).kind != TGI_NO_ENTRY;
    if (run->resumes && !run->line->resume)
        tg_fail(run->model.context, TG_ERROR_STATE, "%s: a run is unfinished; add --resume, or delete this file",
                run->fit.checkpoint);
    if (run->line->resume && is_ok(&run->model))
        printf(run->resumes ? "resuming from %s\n" : "there is no %s, so the run starts anew\n", run->fit.checkpoint);
}

/* Records, or for a resumed run compares, what the checkpoint itself cannot tell apart. */
static void keep_options(const training *run) {
    const command_line *line = run->line;
    tg_context *context = run->model.context;
    const char *path = in_folder(run, "checkpoint.json"), *option;
    json_t *own =
        json_pack("{sI sf sf sb sb}", "--data", (json_int_t)(run->listing >> 1), "--validation", line->validation,
                  "--rate", line->rate, "--freeze", line->freeze, "--balance", line->balance);
    json_t *first = run->resumes ? json_load_file(path, 0, NULL) : NULL, *value;
    json_object_foreach(first, option, value) {
        if (!json_equal(value, json_object_get(own, option)))
            tg_fail(context, TG_ERROR_FORMAT, "%s: %s differs; " RESUME_ADVICE, path, option);
    }
    if (!run->resumes && json_dump_file(own, path, JSON_INDENT(2)) != 0)
        tg_fail(context, TG_ERROR_IO, "%s: cannot write: %s", path, strerror(errno));
    json_decref(first);
    json_decref(own);
}

static void prepare_folder(const training *run) {
    static const char *const reports[] = {"metrics.csv", "curves.svg", "confusion.svg", "mistakes.svg"};
    make_folder(run->model.context, run->folder);
    check_can_create(run->model.context, run->folder, run->fit.checkpoint);
    if (is_ok(&run->model))
        keep_options(run);
    for (size_t i = 0; !run->resumes && is_ok(&run->model) && i < sizeof reports / sizeof *reports; i++)
        remove(in_folder(run, reports[i]));
}

static void augment(tg_loader_options *loading, const training *run) {
    bool is_strong = run->line->augmentation == AUGMENT_STRONG;
    loading->random_flip = !run->line->no_flip;
    loading->brightness = loading->contrast = loading->saturation = is_strong ? 0.3 : 0;
    loading->rotation = is_strong ? 15 : 0;
    if (loading->resize.count == 2) {
        /* A crop would have other proportions than the stretched images that it meets later. */
        loading->zoom = is_strong ? (tg_bounds){0.75, 1.5} : (tg_bounds){0.9, 1.15};
        loading->translation = is_strong ? 0.15 : 0.05;
    } else {
        loading->resize = TG_NO_DIMS;
        loading->random_resized_crop = true;
        loading->crop_area = (tg_bounds){is_strong ? 0.35 : 0.8, 1};
        loading->erasing = is_strong ? 0.25 : 0;
    }
}

static void make_loaders(training *run) {
    const image_model *model = &run->model;
    const command_line *line = run->line;
    size_t count = tg_dataset_sample_count(run->images);
    size_t batch = line->batch ? (size_t)line->batch : model->is_per_pixel ? PIXEL_BATCH : USUAL_BATCH;
    double cache = line->cache.set              ? line->cache.value * (1 << 20)
                   : line->context.memory_limit ? 0
                                                : (double)CACHE_MIB * (1 << 20);
    tg_loader_options loading = plain_loading(model, (int64_t)(batch < count ? batch : count));
    size_t held_out = tg_dataset_sample_count(run->held_out);
    loading.cache_bytes = (size_t)(cache * (double)held_out / (double)(held_out + count));
    run->fit.validation = TG_OWN(model->owner, tg_loader_create(run->held_out, &loading));
    loading.cache_bytes = (size_t)cache - loading.cache_bytes;
    loading.shuffle = loading.drop_last = true; /* A batch of one or two would upset batch norm. */
    loading.seed = line->context.seed;
    loading.balance_classes = line->balance && !model->is_per_pixel;
    /* A short run cannot learn its images by heart, so augmentation would only slow it down. */
    bool is_short = line->epochs && line->epochs <= SHORT_RUN;
    if (line->augmentation == AUGMENT_IF_LONG ? !is_short : line->augmentation != AUGMENT_NONE)
        augment(&loading, run);
    run->loader = TG_OWN(model->owner, tg_loader_create(run->images, &loading));
    double enough = ceil(WANTED_STEPS / fmax((double)tg_loader_batch_count(run->loader), 1));
    run->fit.epochs = line->epochs ? line->epochs : (int64_t)fmin(fmax(enough, LEAST_EPOCHS), MOST_EPOCHS);
}

/* Over all pixels, so that a batch with no labelled one has a loss of 0, and not of 0/0. */
static tg_tensor pixel_loss(tg_tensor logits, tg_tensor masks, const tg_loss_options *options) {
    return tg_scale(tg_cross_entropy(logits, masks, options), 1 / (double)tg_numel(masks));
}

/* The inverse roots of the classes' shares, since the full inverse lets a few stray pixels rule the loss. */
static tg_tensor pixel_weights(const image_model *model, const uint64_t *counts) {
    tg_tensor pixels =
        tg_cast(tg_from_host(model->context, TG_I64, TG_DIMS((int64_t)model->class_count), counts), TG_F32);
    tg_tensor roots = tg_sqrt(tg_shift(pixels, 1));
    return tg_div(tg_div(tg_sum(pixels, TG_NO_DIMS, false), tg_sum(roots, TG_NO_DIMS, false)), roots);
}

static void choose_loss(training *run) {
    const image_model *model = &run->model;
    run->loss = model->is_per_pixel ? *TG_LOSS(.reduction = TG_REDUCE_SUM) : *TG_LOSS(.label_smoothing = 0.1);
    run->fit.loss = model->is_per_pixel ? pixel_loss : tg_cross_entropy;
    run->fit.loss_options = &run->loss;
    if (!model->is_per_pixel || !run->line->balance)
        return;
    uint64_t *counts = owned_array(model, model->class_count, sizeof *counts);
    if (tg_dataset_class_histogram(run->images, counts, model->class_count) == TG_OK)
        run->loss.weight = pixel_weights(model, counts);
}

static void replace_head(training *run) {
    image_model *model = &run->model;
    model->graph = TG_OWN(model->owner, tg_graph_replace_head(model->graph, (int64_t)model->class_count,
                                                              TG_HEAD(.freeze_trunk = run->line->freeze)));
    write_metadata(model);
    give_logits(model);
    if (!run->line->freeze) /* A frozen trunk keeps its published statistics too. */
        tg_layer_train(model->graph);
}

static bool goes_on(void *user, const tg_fit_state *state) {
    (void)user, (void)state;
    return !stop_signal;
}

static bool draw_curves(void *user, const tg_fit_state *state) {
    const training *run = user;
    tg_metrics_save_csv(run->fit.metrics, in_folder(run, "metrics.csv"));
    tg_metrics_save_svg(run->fit.metrics, in_folder(run, "curves.svg"), TG_PLOT(.step_name = "epoch"));
    return goes_on(user, state);
}

/* The library's advice on a checkpoint that differs is for programs. */
static void reword_refusal(tg_context *context) {
    const char *advice = strstr(tg_error(context), "; to go on with this run's settings");
    if (!advice)
        return;
    char cause[2048];
    snprintf(cause, sizeof cause, "%.*s", (int)(advice - tg_error(context)), tg_error(context));
    tg_clear_error(context);
    tg_fail(context, TG_ERROR_FORMAT, "%s; " RESUME_ADVICE, cause);
}

static int fit_and_save(training *run) {
    const image_model *model = &run->model;
    printf("training on %zu images and validating on %zu, at %lld×%lld pixels, on %s\n",
           tg_dataset_sample_count(run->images), tg_dataset_sample_count(run->held_out), (long long)model->crop.at[0],
           (long long)model->crop.at[1], tg_context_description(model->context));
    tgi_catch_stop_signals(note_signal);
    fflush(stdout);
    tg_fit_state end = tg_fit(model->graph, run->loader, &run->fit);
    reword_refusal(model->context);
    if (is_ok(model) && end.epoch < run->fit.epochs) {
        printf("stopped; the same command with --resume goes on from here\n");
        return 128 + stop_signal;
    }
    draw_curves(run, &end);
    if (is_ok(model) && model_writer(run->line->out)(model->graph, run->line->out) == TG_OK)
        printf("saved the weights of epoch %lld in %s\n", (long long)(end.best_epoch ? end.best_epoch : end.epoch),
               run->line->out);
    if (run->held_out && is_ok(model))
        report_validation(model, run->held_out, run->fit, run->folder);
    if (is_ok(model)) {
        remove(run->fit.checkpoint);
        remove(in_folder(run, "checkpoint.json"));
        printf("the report is in %s\n", run->folder);
    }
    return report_error(model->context);
}

int train_command(tg_context *context, const command_line *line) {
    if (!model_writer(line->out) || model_writer(line->out) == tg_weights_save) {
        fprintf(stderr, "tapegrad: train writes a file that ends in .onnx or .tape, not '%s'\n", line->out);
        return EXIT_USAGE;
    }
    tg_owner *owner = tg_owner_create(context);
    training run = {.model = open_image_model(context, owner, line), .line = line};
    run.fit = *TG_FIT(.max_grad_norm = 1, .planned = true, .progress = stdout, .after_batch = goes_on, .user = &run,
                      .after_epoch = draw_curves, .metrics = TG_OWN(owner, tg_metrics_create(context)));
    check_destination(&run);
    choose_folder(&run);
    find_checkpoint(&run);
    if (is_ok(&run.model))
        open_data(&run);
    if (is_ok(&run.model)) {
        if (run.held_out)
            run.fit.confusion =
                TG_OWN(owner, tg_confusion_create(context, run.model.class_names, run.model.class_count));
        make_loaders(&run);
        choose_loss(&run);
        replace_head(&run);
        make_optimizer(&run.model, line, (int64_t)tg_loader_batch_count(run.loader), &run.fit);
        prepare_folder(&run);
    }
    int status = is_ok(&run.model) ? fit_and_save(&run) : report_error(context);
    tg_owner_destroy(owner);
    return status;
}
