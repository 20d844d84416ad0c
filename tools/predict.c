/* tapegrad predict: the classes of images, or of their pixels. */
#include "image_model.h"

#include "common/csv_cell.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_BATCH = 16, PIXEL_BATCH = 2, MOST_MASK_CLASSES = 255 };

#define MASK_ENDING ".mask.png"
#define OVERLAY_ENDING ".overlay.png"

typedef struct prediction {
    image_model model;
    const command_line *line;
    const char **paths;
    const char **stems; /* For each path, the start of its results' paths. */
    size_t count;
    bool has_refused;
} prediction;

/* Prints the pending error as one about a file, and goes on. */
static void refuse(prediction *job, const char *path) {
    report_run(job->line, path, without_path(tg_error(job->model.context), path), 0, 0);
    tg_clear_error(job->model.context);
    job->has_refused = true;
}

/* A file's path below the folder that was given, without its ending and with "_" for "/". */
static const char *stem_of(const prediction *job, const char *path, const char *given) {
    const char *name = name_in(path);
    const char *start = strcmp(path, given) == 0 ? name : path + strlen(given) + strspn(path + strlen(given), "/");
    const char *end = strrchr(name, '.') ? strrchr(name, '.') : name + strlen(name);
    char *stem = (char *)owned_text(&job->model, "%s/%.*s", job->line->out, (int)(end - start), start);
    for (char *at = *stem ? stem + strlen(job->line->out) + 1 : stem; *at; at++)
        *at = (char)(*at == '/' ? '_' : *at);
    return stem;
}

static void list_images(prediction *job) {
    const image_model *model = &job->model;
    char **given = job->line->files + 1;
    size_t given_count = job->line->file_count - 1, total = 0;
    const tg_dataset **lists = owned_array(model, given_count, sizeof(const tg_dataset *));
    for (size_t i = 0; lists && i < given_count; i++) {
        bool is_folder = tgi_entry_at(given[i]).kind == TGI_FOLDER;
        if (is_folder)
            tell_of_other_images(given[i]);
        lists[i] =
            TG_OWN(model->owner, is_folder ? tg_dataset_image_tree(model->context, given[i], NULL)
                                           : tg_dataset_image_files(model->context, (const char **)&given[i], 1, NULL));
        total += tg_dataset_sample_count(lists[i]);
        if (!is_ok(model))
            refuse(job, given[i]);
    }
    job->paths = owned_array(model, total, sizeof *job->paths);
    job->stems = owned_array(model, total, sizeof *job->stems);
    for (size_t i = 0; lists && is_ok(model) && i < given_count; i++) {
        for (size_t n = 0; n < tg_dataset_sample_count(lists[i]); n++, job->count++) {
            job->paths[job->count] = tg_dataset_path(lists[i], n);
            job->stems[job->count] = model->is_per_pixel ? stem_of(job, job->paths[job->count], given[i]) : "";
        }
    }
}

static int compare_texts(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* An image named as a result, such as a mask drawn by hand, may lie in the folder for the results. */
static void check_not_replaced(const prediction *job, const char *path, const char *ending, const char **sorted_stems) {
    const char *name = name_in(path);
    int length = (int)strlen(name) - (int)strlen(ending);
    if (length < 0 || strcmp(name + length, ending) != 0)
        return;
    const char *stem = owned_text(&job->model, "%s/%.*s", job->line->out, length, name);
    if (bsearch(&stem, sorted_stems, job->count, sizeof *sorted_stems, compare_texts) &&
        is_same_entry(owned_text(&job->model, "%s%s", stem, ending), path))
        tg_fail(job->model.context, TG_ERROR_ARGUMENT,
                "%s: another image's result would replace this one; give --out another folder", path);
}

static void check_stems(const prediction *job) {
    const char **sorted = owned_array(&job->model, job->count, sizeof *sorted);
    if (!sorted || !is_ok(&job->model))
        return;
    qsort(memcpy(sorted, job->stems, job->count * sizeof *sorted), job->count, sizeof *sorted, compare_texts);
    for (size_t i = 1; i < job->count; i++) {
        if (strcmp(sorted[i - 1], sorted[i]) == 0)
            tg_fail(job->model.context, TG_ERROR_ARGUMENT, "two images would both be written as %s" MASK_ENDING,
                    sorted[i]);
    }
    for (size_t i = 0; i < job->count; i++) {
        check_not_replaced(job, job->paths[i], MASK_ENDING, sorted);
        check_not_replaced(job, job->paths[i], OVERLAY_ENDING, sorted);
    }
}

typedef struct ranking {
    int64_t *classes;
    double *values;
    size_t count;
} ranking;

static void print_ranking(const prediction *job, size_t index, const ranking *best) {
    const command_line *line = job->line;
    const char *path = job->paths[index];
    if (line->json) {
        fputs("{\"file\": ", stdout);
        print_json_string(path);
        fputs(", \"ok\": true, \"classes\": [", stdout);
    } else if (!line->csv) {
        print_name(path);
        putchar(':');
    }
    for (size_t i = 0; i < best->count; i++) {
        const char *name = job->model.class_names[best->classes[i]];
        if (line->json) {
            printf("%s{\"name\": ", i ? ", " : "");
            print_json_string(name);
            printf(", \"%s\": %.6g}", job->model.is_per_pixel ? "share" : "probability", best->values[i]);
        } else if (line->csv) {
            tgi_print_csv_cell(stdout, path);
            putchar(',');
            tgi_print_csv_cell(stdout, name);
            printf(",%.6g\n", best->values[i]);
        } else {
            fputs(i ? ", " : " ", stdout);
            print_name(name);
            printf(" %.1f%%", 100 * best->values[i]);
        }
    }
    fputs(line->json ? "]}\n" : line->csv ? "" : "\n", stdout);
}

/* `values` has one for each class. An image gets its first class by default, and a mask all that occur in it. */
static void tell(const prediction *job, size_t index, tg_tensor values) {
    const image_model *model = &job->model;
    size_t wanted = job->line->top ? (size_t)job->line->top : model->is_per_pixel ? SIZE_MAX : 1;
    size_t count = wanted < model->class_count ? wanted : model->class_count;
    if (!isfinite(tg_item(tg_sum(values, TG_NO_DIMS, false))))
        tg_fail(model->context, TG_ERROR_NOT_FINITE, "the model's scores are not finite");
    ranking best = {tg_allocate(model->context, count, sizeof(int64_t)),
                    tg_allocate(model->context, count, sizeof(double)), count};
    tg_tensor classes = TG_NONE;
    tg_read(tg_topk(values, (int64_t)count, 0, true, &classes), TG_F64, best.values, count);
    if (tg_read(classes, TG_I64, best.classes, count) == TG_OK) {
        while (model->is_per_pixel && best.values[best.count - 1] == 0)
            best.count--;
        print_ranking(job, index, &best);
    }
    tg_free(best.classes);
    tg_free(best.values);
}

/* One class at a time, since the scores of all at a photo's size would take gigabytes. */
static tg_tensor mask_in_size(tg_tensor logits, tg_dims size) {
    tg_context *context = logits.context;
    tg_dims shape = TG_DIMS(1, 1, size.at[0], size.at[1]);
    tg_tensor mask = tg_zeros(context, TG_I64, shape), highest = tg_full(context, TG_F32, shape, -INFINITY);
    for (int64_t label = 0; label < tg_size(logits, 1); label++) {
        tg_scope scope = tg_scope_begin(context);
        tg_tensor scores = tg_interpolate(tg_slice(logits, 1, label, label + 1, 1),
                                          TG_INTERPOLATE(.output = size, .mode = TG_INTERPOLATE_LINEAR));
        tg_assign(mask, tg_where(tg_gt(scores, highest), tg_scalar(context, TG_I64, (double)label), mask));
        tg_assign(highest, tg_max(highest, scores));
        tg_scope_end(scope);
    }
    return tg_reshape(mask, size);
}

static tg_tensor shares_in(tg_tensor mask, size_t class_count) {
    double shares[MOST_MASK_CLASSES];
    for (size_t label = 0; label < class_count; label++) {
        tg_scope scope = tg_scope_begin(mask.context);
        tg_tensor is_label = tg_eq(mask, tg_scalar(mask.context, TG_I64, (double)label));
        shares[label] = tg_item(tg_sum(is_label, TG_NO_DIMS, false)) / (double)tg_numel(mask);
        tg_scope_end(scope);
    }
    return tg_from_host(mask.context, TG_F64, TG_DIMS((int64_t)class_count), shares);
}

static void segment(const prediction *job, size_t index, tg_tensor logits) {
    const image_model *model = &job->model;
    if (!isfinite(tg_item(tg_amax(logits, TG_NO_DIMS, false))))
        tg_fail(model->context, TG_ERROR_NOT_FINITE, "the model's scores are not finite");
    tg_tensor image = tg_unsqueeze(tg_image_load(model->context, job->paths[index], NULL), 0);
    tg_tensor mask = mask_in_size(logits, TG_DIMS(tg_size(image, 2), tg_size(image, 3)));
    tg_mask_save(mask, owned_text(model, "%s" MASK_ENDING, job->stems[index]));
    tg_image_grid_save(tg_squeeze(tg_mask_overlay(image, tg_unsqueeze(mask, 0)), 0),
                       owned_text(model, "%s" OVERLAY_ENDING, job->stems[index]), NULL);
    tell(job, index, shares_in(mask, model->class_count));
}

static tg_tensor load_images(const prediction *job, size_t first, size_t count) {
    const image_model *model = &job->model;
    tg_dataset *images =
        tg_dataset_image_files(model->context, job->paths + first, count, TG_IMAGE(.grey = model->is_grey));
    tg_loader_options loading = plain_loading(model, (int64_t)count);
    loading.target_fill = 0;
    tg_loader *loader = tg_loader_create(images, &loading);
    tg_batch batch;
    tg_tensor inputs = tg_loader_next(loader, &batch) ? tg_batch_inputs(batch) : tg_poison(model->context);
    tg_loader_destroy(loader);
    tg_dataset_destroy(images);
    return inputs;
}

/* Returns false, with the error pending, if the images cannot go through the model together. */
static bool predict_batch(prediction *job, size_t first, size_t count) {
    const image_model *model = &job->model;
    tg_scope scope = tg_no_grad_begin(model->context);
    tg_tensor logits = tg_forward(model->graph, load_images(job, first, count));
    bool has_run = is_ok(model);
    for (size_t i = 0; has_run && i < count; i++) {
        tg_scope one = tg_scope_begin(model->context);
        if (model->is_per_pixel)
            segment(job, first + i, tg_slice(logits, 0, (int64_t)i, (int64_t)i + 1, 1));
        else
            tell(job, first + i, tg_softmax(tg_select(logits, 0, (int64_t)i), 0));
        tg_scope_end(one);
        if (!is_ok(model))
            refuse(job, job->paths[first + i]);
    }
    tg_scope_end(scope);
    return has_run;
}

static void predict_all(prediction *job) {
    size_t batch = job->line->batch ? (size_t)job->line->batch : job->model.is_per_pixel ? PIXEL_BATCH : USUAL_BATCH;
    if (job->line->csv)
        printf("file,class,%s\n", job->model.is_per_pixel ? "share" : "probability");
    for (size_t first = 0; first < job->count && !ferror(stdout); first += batch) {
        size_t count = job->count - first < batch ? job->count - first : batch;
        if (predict_batch(job, first, count))
            continue;
        tg_clear_error(job->model.context); /* A bad file costs only its own result. */
        for (size_t i = first; i < first + count; i++) {
            if (!predict_batch(job, i, 1))
                refuse(job, job->paths[i]);
        }
    }
}

static void prepare(prediction *job) {
    image_model *model = &job->model;
    if (model->class_count < 2 || (model->is_per_pixel && model->class_count > MOST_MASK_CLASSES))
        tg_fail(model->context, TG_ERROR_FORMAT,
                "%s: the model scores %zu classes; predict needs at least 2, and for masks at most %d", model->path,
                model->class_count, MOST_MASK_CLASSES);
    read_classes(model);
    if (!model->class_names)
        number_classes(model);
    give_logits(model);
    if (is_ok(model))
        list_images(job);
    if (model->is_per_pixel) {
        check_stems(job);
        make_folder(model->context, job->line->out);
    }
}

int predict_command(tg_context *context, const command_line *line) {
    tg_owner *owner = tg_owner_create(context);
    prediction job = {.model = open_image_model(context, owner, line), .line = line};
    int status = report_error(context);
    if (!status && job.model.is_per_pixel != (line->out != NULL)) {
        fputs(line->out ? "tapegrad: --out is for masks, and this model gives no score per pixel\n"
                        : "tapegrad: this model gives a score per pixel, so predict needs --out DIR for the masks\n",
              stderr);
        status = EXIT_USAGE;
    }
    if (!status) {
        prepare(&job);
        if (is_ok(&job.model))
            predict_all(&job);
        status = report_error(context) || job.has_refused ? EXIT_REFUSED : EXIT_SUCCESS;
    }
    tg_owner_destroy(owner);
    return status;
}
