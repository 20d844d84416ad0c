#include "data/listing.h"

#include "common/hidden_names.h"
#include "io/file.h"
#include <errno.h>
#include <string.h>
#include <strings.h>

bool tgi_is_one_of(const char *text, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(text, words[i]) == 0)
            return true;
    }
    return false;
}

static bool has_image_extension(const char *name) {
    static const char *const extensions[] = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp"};
    const char *extension = strrchr(name, '.');
    return extension && tgi_is_one_of(extension, extensions, sizeof extensions / sizeof *extensions);
}

tgi_texts tgi_list_folder(tg_context *context, const char *folder) {
    tgi_texts paths = {0};
    tgi_listing *listing = tgi_open_folder(context, folder);
    if (!listing)
        return paths;
    const char *separator = tgi_is_separator(folder[strlen(folder) - 1]) ? "" : "/";
    while (tg_error_status(context) == TG_OK) {
        const char *name = tgi_listing_next(listing);
        if (!name) {
            if (errno)
                tgi_system_error(context, folder, "list the folder");
            break;
        }
        if (!tgi_is_hidden(name))
            tgi_texts_add(context, &paths, tgi_format(context, "%s%s%s", folder, separator, name));
    }
    tgi_listing_close(listing);
    tgi_texts_sort(&paths);
    return paths;
}

bool tgi_is_new_folder(const char *path, tgi_ancestor *folder) {
    folder->entry = tgi_entry_at(path);
    if (folder->entry.kind != TGI_FOLDER)
        return false;
    for (const tgi_ancestor *above = folder->parent; above; above = above->parent) {
        if (tgi_is_same_entry(above->entry, folder->entry))
            return false;
    }
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): the longest path that the system takes bounds the depth. */
void tgi_collect_images(tg_context *context, const char *path, const tgi_ancestor *folder, tgi_texts *images) {
    tgi_texts entries = tgi_list_folder(context, path);
    for (size_t i = 0; i < entries.count && tg_error_status(context) == TG_OK; i++) {
        tgi_ancestor inner = {.parent = folder};
        if (tgi_is_new_folder(entries.at[i], &inner)) {
            tgi_collect_images(context, entries.at[i], &inner, images);
        } else if (has_image_extension(entries.at[i])) {
            tgi_texts_add(context, images, entries.at[i]);
            entries.at[i] = NULL;
        }
    }
    tgi_texts_clear(&entries);
}

tgi_texts tgi_find_images(tg_context *context, const char *folder) {
    tgi_texts paths = {0};
    tgi_collect_images(context, folder, &(tgi_ancestor){.entry = tgi_entry_at(folder)}, &paths);
    if (paths.count == 0)
        tgi_bad_file(context, folder, "the folder has no PNG, JPEG or WebP files");
    return paths;
}
