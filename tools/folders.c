#include "commands.h"
#include "common/hidden_names.h"
#include <errno.h>
#include <string.h>
#include <strings.h>

/* Only the last folder's failure counts. One above it may be a drive, which can be neither made nor opened. */
bool make_folders(const char *folder) {
    char above[TGI_PATH_SIZE];
    for (size_t length = 1; length < strlen(folder) && length < sizeof above; length++) {
        if (tgi_is_separator(folder[length])) {
            snprintf(above, sizeof above, "%.*s", (int)length, folder);
            tgi_make_folder(above);
        }
    }
    return tgi_make_folder(folder);
}

void make_folder(tg_context *context, const char *folder) {
    if (tg_error_status(context) == TG_OK && !make_folders(folder))
        tg_fail(context, TG_ERROR_IO, "%s: cannot create the folder: %s", folder, strerror(errno));
}

/* Permissions alone do not tell: the folder may be a file, or on a system that takes no files. */
void check_can_create(tg_context *context, const char *folder, const char *file) {
    if (tg_error_status(context) != TG_OK)
        return;
    char path[TGI_PATH_SIZE];
    snprintf(path, sizeof path, "%s/.tapegrad-trial", folder);
    tgi_draft trial;
    if (!tgi_draft_open(&trial, path)) {
        tg_fail(context, TG_ERROR_IO, "%s: cannot create: %s", file, strerror(errno));
        return;
    }
    tgi_draft_close(&trial);
    tgi_draft_discard(&trial);
}

bool is_same_entry(const char *first, const char *second) {
    return tgi_is_same_entry(tgi_entry_at(first), tgi_entry_at(second));
}

const char *name_in(const char *path) {
    const char *name = path + (tgi_folder_length(path) < strlen(path) ? tgi_folder_length(path) : 0);
    for (const char *at = name; *at; at++)
        name = tgi_is_separator(at[0]) && at[1] && !tgi_is_separator(at[1]) ? at + 1 : name;
    return name;
}

static bool is_listed(const char *name, const char *const *names) {
    while (*names && strcasecmp(name, *names) != 0)
        names++;
    return *names != NULL;
}

subfolders find_subfolders(const char *folder, const char *const *names) {
    subfolders found = {0};
    tgi_listing *listing = tgi_listing_open(folder);
    if (!listing)
        return found;
    for (const char *name; (name = tgi_listing_next(listing));) {
        char path[TGI_PATH_SIZE];
        if (!tgi_is_hidden(name) && (!names || is_listed(name, names)) &&
            (size_t)snprintf(path, sizeof path, "%s/%s", folder, name) < sizeof path &&
            tgi_entry_at(path).kind == TGI_FOLDER && found.count++ == 0)
            snprintf(found.first, sizeof found.first, "%s", name);
    }
    tgi_listing_close(listing);
    return found;
}

static bool is_other_image(const char *name) {
    static const char *const endings[] = {".avif", ".bmp", ".gif", ".heic", ".heif", ".jxl",
                                          ".pgm",  ".ppm", ".tif", ".tiff", NULL};
    return strrchr(name, '.') && is_listed(strrchr(name, '.'), endings);
}

typedef struct search {
    char path[TGI_PATH_SIZE], example[TGI_PATH_SIZE];
    size_t count;
} search;

/* The folders above the one being listed, so that a link back to one of them is not followed. */
typedef struct ancestor {
    tgi_entry entry;
    const struct ancestor *parent;
} ancestor;

/* NOLINTNEXTLINE(misc-no-recursion): the longest path bounds the depth. */
static void find_other_images(search *others, const ancestor *parent) {
    ancestor here = {tgi_entry_at(others->path), parent};
    if (here.entry.kind == TGI_FILE && is_other_image(name_in(others->path)) && others->count++ == 0)
        memcpy(others->example, others->path, sizeof others->example);
    for (; parent; parent = parent->parent)
        if (tgi_is_same_entry(parent->entry, here.entry))
            return;
    tgi_listing *listing = here.entry.kind == TGI_FOLDER ? tgi_listing_open(others->path) : NULL;
    if (!listing)
        return;
    size_t length = strlen(others->path), room = sizeof others->path - length;
    const char *separator = tgi_is_separator(others->path[length - 1]) ? "" : "/";
    for (const char *name; (name = tgi_listing_next(listing));)
        if (!tgi_is_hidden(name) && (size_t)snprintf(others->path + length, room, "%s%s", separator, name) < room)
            find_other_images(others, &here);
    tgi_listing_close(listing);
}

void tell_of_other_images(const char *folder) {
    search others = {0};
    snprintf(others.path, sizeof others.path, "%s", folder);
    find_other_images(&others, NULL);
    if (others.count)
        fprintf(stderr, "tapegrad: only PNG, JPEG and WebP are read, which leaves out %zu image%s %s\n", others.count,
                others.count > 1 ? "s, such as" : ":", others.example);
}
