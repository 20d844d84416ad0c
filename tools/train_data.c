/* The images of tapegrad train: opens their folder, and takes its validation part or holds a share out. */
#include "train.h"

#include <math.h>
#include <string.h>

static void take_class_names(image_model *model, const char *list) {
    size_t count = 1;
    for (const char *at = list; *at; at++)
        count += *at == ',';
    if (count < model->class_count)
        tg_fail(model->context, TG_ERROR_ARGUMENT, "--classes names %zu classes, but a mask holds the label %zu", count,
                model->class_count - 1);
    const char **names = owned_array(model, count, sizeof *names);
    for (size_t i = 0; names && i < count; i++, list += strcspn(list, ",") + 1)
        names[i] = owned_text(model, "%.*s", (int)strcspn(list, ","), list);
    model->class_names = names;
    model->class_count = count;
}

static const char *below(const image_model *model, const char *folder, const char *name) {
    bool needs_slash = *name && *folder && !tgi_is_separator(folder[strlen(folder) - 1]);
    return owned_text(model, "%s%s%s", folder, needs_slash ? "/" : "", name);
}

/* The subfolders of a data set that comes split. Each is "" if there is none, and `training` then stands for all. */
typedef struct part_names {
    const char *training, *validation;
    bool are_below_images; /* As images/train and masks/train, and not train/images and train/masks. */
} part_names;

static const char *subfolder(const image_model *model, const char *folder, const char *const *names) {
    return owned_text(model, "%s", find_subfolders(folder, names).first);
}

/* "train" may also be a class, beside "bus". A test part is never read, so that it stays unseen. */
static part_names find_parts(const training *run) {
    const image_model *model = &run->model;
    const command_line *line = run->line;
    const char *images = below(model, line->data, "images");
    bool has_images = model->is_per_pixel && !line->masks && tgi_entry_at(images).kind == TGI_FOLDER;
    const char *folder = has_images ? images : line->data;
    part_names found = {subfolder(model, folder, (const char *[]){"train", "training", NULL}),
                        subfolder(model, folder, (const char *[]){"val", "valid", "validation", NULL}), has_images};
    const char *test = subfolder(model, folder, (const char *[]){"test", "testing", NULL});
    /* Inside a folder of images, a lone "train" is read anyway, and so are the images beside it. */
    bool is_alone = model->is_per_pixel ? !has_images && !line->masks : find_subfolders(folder, NULL).count == 1;
    if (!*found.training || (!*found.validation && !*test && !is_alone) ||
        (!model->is_per_pixel && !*subfolder(model, below(model, folder, found.training), NULL)))
        return (part_names){"", "", has_images};
    if (*found.validation && line->has_validation) {
        printf("%s is not used, since --validation is given\n", below(model, folder, found.validation));
        found.validation = "";
    }
    if (*test)
        printf("%s is not used, so that it stays unseen\n", below(model, folder, test));
    return found;
}

static tg_dataset *open_masks(const training *run, const part_names *layout, const char *part,
                              tg_optional ignored_label) {
    const image_model *model = &run->model;
    const command_line *line = run->line;
    const char *folder = layout->are_below_images ? line->data : below(model, line->data, part);
    const char *inner = layout->are_below_images ? part : "", *masks = below(model, folder, "masks");
    if (!line->masks && tgi_entry_at(folder).kind != TGI_NO_ENTRY && tgi_entry_at(masks).kind == TGI_NO_ENTRY)
        tg_fail(model->context, TG_ERROR_IO,
                "%s: the model gives a score per pixel, so this folder needs the subfolders images and masks; or give "
                "--masks FOLDER",
                folder);
    const char *images = line->masks ? folder : below(model, below(model, folder, "images"), inner);
    masks = line->masks ? below(model, line->masks, part) : below(model, masks, inner);
    return TG_OWN(model->owner,
                  tg_dataset_mask_folders(model->context, images, masks,
                                          TG_MASK(.grey = model->is_grey, .ignored_label = ignored_label)));
}

static tg_dataset *open_class_folders(const training *run, const char *part) {
    const image_model *model = &run->model;
    const command_line *line = run->line;
    tg_dataset *all = TG_OWN(model->owner, tg_dataset_image_folder(model->context, below(model, line->data, part),
                                                                   TG_IMAGE(.grey = model->is_grey)));
    const char *const *names = tg_dataset_class_names(all);
    if (line->masks || line->classes || line->ignored_label.set ||
        (tg_dataset_class_count(all) == 2 && strcmp(names[0], "images") == 0 && strcmp(names[1], "masks") == 0))
        tg_fail(model->context, TG_ERROR_ARGUMENT,
                "%s: the model gives no score per pixel, so it cannot learn from masks", model->path);
    return all;
}

/* How many of the images from `first` up to `end` are held out. One always stays. */
static size_t held_out_count(const training *run, size_t first, size_t end) {
    double share = run->line->validation;
    return (size_t)fmin(round(share * (double)end) - round(share * (double)first), (double)(end - first - 1));
}

static void split_masks(training *run, tg_dataset *all) {
    size_t count = tg_dataset_sample_count(all), wanted = held_out_count(run, 0, count);
    if (wanted == 0)
        return;
    tg_dataset_split(all, (double)wanted / (double)count, run->line->context.seed, &run->images, &run->held_out);
    TG_OWN(run->model.owner, run->images);
    TG_OWN(run->model.owner, run->held_out);
}

typedef struct photo_list {
    const char **paths;
    int64_t *classes;
    size_t count;
} photo_list;

static photo_list list_with_room(const image_model *model, size_t count) {
    return (photo_list){owned_array(model, count, sizeof(const char *)), owned_array(model, count, sizeof(int64_t)), 0};
}

static tg_dataset *as_dataset(const image_model *model, const photo_list *list) {
    tg_context *context = model->context;
    tg_tensor classes = tg_from_host(context, TG_I64, TG_DIMS((int64_t)list->count), list->classes);
    tg_dataset *parts[] = {TG_OWN(model->owner, tg_dataset_image_files(context, list->paths, list->count,
                                                                       TG_IMAGE(.grey = model->is_grey))),
                           TG_OWN(model->owner, tg_dataset_tensors(context, TG_NONE, classes))};
    return TG_OWN(model->owner, tg_dataset_zip(context, parts, 2));
}

/* The images of a folder of classes are in the order of those. NULL with an error raised. */
static const uint64_t *images_per_class(const image_model *model, const tg_dataset *all) {
    uint64_t *counts = owned_array(model, tg_dataset_class_count(all), sizeof *counts);
    return tg_dataset_class_histogram(all, counts, tg_dataset_class_count(all)) == TG_OK ? counts : NULL;
}

static void add_photo(photo_list *list, const char *path, size_t label) {
    list->paths[list->count] = path;
    list->classes[list->count++] = (int64_t)label;
}

/* Each class gives its own share, since a split of the whole could take all images of a rare one. */
static void split_classes(training *run, const tg_dataset *all) {
    const image_model *model = &run->model;
    photo_list kept = list_with_room(model, tg_dataset_sample_count(all));
    photo_list held = list_with_room(model, tg_dataset_sample_count(all));
    const uint64_t *counts = images_per_class(model, all);
    for (size_t label = 0, i = 0; counts && label < model->class_count; label++) {
        for (size_t end = i + counts[label], wanted = held_out_count(run, i, end); i < end; i++) {
            bool is_held = tg_derive_key(run->line->context.seed, i) % (end - i) < wanted;
            wanted -= is_held;
            add_photo(is_held ? &held : &kept, tg_dataset_path(all, i), label);
        }
    }
    if (held.count) {
        run->images = as_dataset(model, &kept);
        run->held_out = as_dataset(model, &held);
    }
}

/* The part may lack some classes, which would give its others wrong numbers. */
static tg_dataset *validation_classes(const training *run, const char *part) {
    const image_model *model = &run->model;
    const tg_dataset *own = open_class_folders(run, part);
    photo_list held = list_with_room(model, tg_dataset_sample_count(own));
    const uint64_t *counts = images_per_class(model, own);
    for (size_t place = 0, label = 0; counts && place < tg_dataset_class_count(own); place++) {
        const char *name = tg_dataset_class_names(own)[place];
        while (label < model->class_count && strcmp(model->class_names[label], name) != 0)
            label++;
        if (label == model->class_count)
            tg_fail(model->context, TG_ERROR_FORMAT, "%s: the class '%s' has no images to train on",
                    below(model, run->line->data, part), name);
        for (size_t end = held.count + counts[place]; held.count < end;)
            add_photo(&held, tg_dataset_path(own, held.count), label);
    }
    return as_dataset(model, &held);
}

/* On its own, a part whose masks hold only 0 and 255 would take 255 for a class. */
static tg_dataset *validation_masks(const training *run, const part_names *layout) {
    const image_model *model = &run->model;
    tg_optional ignored = run->line->ignored_label;
    if (!ignored.set && tg_dataset_class_count(run->images) > 2)
        ignored = TG_SET(255);
    tg_dataset *own = open_masks(run, layout, layout->validation, ignored);
    if (tg_dataset_class_count(own) > model->class_count)
        tg_fail(model->context, TG_ERROR_FORMAT, "%s: a mask in %s holds the label %zu, and there are %zu classes",
                run->line->data, layout->validation, tg_dataset_class_count(own) - 1, model->class_count);
    return own;
}

/* The folder may have moved, or be spelt in another way, when a run resumes. */
static uint64_t hash_of_paths(uint64_t hash, const tg_dataset *all, const char *folder) {
    for (size_t i = 0; i < tg_dataset_sample_count(all); i++) {
        const char *rest = tg_dataset_path(all, i) + strlen(folder);
        for (const char *at = rest + strspn(rest, "/"); *at; at++)
            hash = tg_derive_key(hash, (unsigned char)*at);
    }
    return hash;
}

void open_data(training *run) {
    image_model *model = &run->model;
    const command_line *line = run->line;
    tell_of_other_images(line->data);
    part_names layout = find_parts(run);
    tg_dataset *all = model->is_per_pixel ? open_masks(run, &layout, layout.training, line->ignored_label)
                                          : open_class_folders(run, layout.training);
    model->class_count = tg_dataset_class_count(all);
    model->class_names = tg_dataset_class_names(all);
    if (line->classes)
        take_class_names(model, line->classes);
    else if (!model->class_names)
        number_classes(model);
    if (model->class_count < 2)
        tg_fail(model->context, TG_ERROR_ARGUMENT, "%s: there is only one class, and so nothing to learn", line->data);
    if (!is_ok(model))
        return;
    run->images = all;
    tg_dataset *apart = NULL;
    if (*layout.validation)
        run->held_out = apart =
            model->is_per_pixel ? validation_masks(run, &layout) : validation_classes(run, layout.validation);
    else if (model->is_per_pixel)
        split_masks(run, all);
    else
        split_classes(run, all);
    if (!is_ok(model))
        return;
    run->listing = hash_of_paths(hash_of_paths(0, all, line->data), apart, line->data);
    printf("checking %zu images of %zu classes\n", tg_dataset_sample_count(all) + tg_dataset_sample_count(apart),
           model->class_count);
    fflush(stdout);
    tg_dataset_check(all);
    tg_dataset_check(apart);
}
