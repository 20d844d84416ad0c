/* Files and folders. Paths are UTF-8 on Windows, and bytes elsewhere. A call that fails leaves the cause in errno. */
#ifndef TGI_SYSTEM_FILES_H
#define TGI_SYSTEM_FILES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { TGI_PATH_SIZE = 4096 }; /* With the zero byte. */

/* The text of a value of errno. */
void tgi_describe_errno(int code, char *text, size_t size);

/* Paths */

bool tgi_is_separator(char letter);

/* The length of what comes before the last name in a path. */
size_t tgi_folder_length(const char *path);

/* The absolute path of an entry that exists, through no link, and with "/" as its separator. */
bool tgi_resolve_path(const char *path, char resolved[TGI_PATH_SIZE]);

/* Entries */

typedef enum tgi_entry_kind { TGI_NO_ENTRY, TGI_FILE, TGI_FOLDER, TGI_PIPE_OR_DEVICE } tgi_entry_kind;

typedef struct tgi_entry {
    tgi_entry_kind kind;
    uint64_t length, volume, index;
} tgi_entry;

/* What a path leads to, through links. A failure gives TGI_NO_ENTRY. */
tgi_entry tgi_entry_at(const char *path);

static inline bool tgi_is_same_entry(tgi_entry a, tgi_entry b) {
    return a.kind != TGI_NO_ENTRY && a.kind == b.kind && a.volume == b.volume && a.index == b.index;
}

/* Folders */

/* True also if it is there already. */
bool tgi_make_folder(const char *path);

typedef struct tgi_listing tgi_listing;

tgi_listing *tgi_listing_open(const char *folder);

/* An entry's name, which lasts until the next call. NULL with errno 0 is the end. "." and ".." may be among them. */
const char *tgi_listing_next(tgi_listing *listing);

void tgi_listing_close(tgi_listing *listing);

/* Reading */

/* A descriptor, or -1. It also opens a folder, and does not wait for a pipe's writer. */
int tgi_open_to_read(const char *path, tgi_entry *entry);

/* Reads some of `bytes`, from any thread. Returns their count, 0 at the end, or -1. */
int64_t tgi_read_at(int descriptor, uint64_t offset, void *data, size_t bytes);

void tgi_close(int descriptor);

/* Saving */

/* New content for a path. It goes to a file beside the target, or straight to a pipe or a device. */
typedef struct tgi_draft {
    FILE *stream;
    char target[TGI_PATH_SIZE];
    char temporary[TGI_PATH_SIZE]; /* Empty if the stream is the target itself. */
} tgi_draft;

/* The new file gets the permissions of the old one, and a link stays a link. A failure leaves nothing to end. */
bool tgi_draft_open(tgi_draft *draft, const char *path);

/* Closes the stream in every case. True if all that was written to it is on the disk. */
bool tgi_draft_close(tgi_draft *draft);

/* Puts a closed draft in its target's place, in one step. */
bool tgi_draft_publish(const tgi_draft *draft);

/* Ends a closed draft that was not published. */
void tgi_draft_discard(const tgi_draft *draft);

/* Terminals */

/* The width of the terminal that a stream writes to, 0 if that is unknown, or -1 for a stream that is no terminal. */
int tgi_terminal_columns(FILE *stream);

#endif
