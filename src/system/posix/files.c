#define _GNU_SOURCE 1
#include "system/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(PATH_MAX <= TGI_PATH_SIZE, "realpath() fills up to PATH_MAX bytes");

enum { MOST_LINKS = 40 }; /* as in Linux */

/* glibc's function of this name returns its text. */
void tgi_describe_errno(int code, char *text, size_t size) {
#ifdef __GLIBC__
    char own[256];
    snprintf(text, size, "%s", strerror_r(code, own, sizeof own));
#else
    text[0] = '\0';
    strerror_r(code, text, size);
#endif
}

/* Paths */

bool tgi_is_separator(char letter) { return letter == '/'; }

size_t tgi_folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) + 1 : 0;
}

bool tgi_resolve_path(const char *path, char resolved[TGI_PATH_SIZE]) { return realpath(path, resolved) != NULL; }

/* Entries */

static tgi_entry entry_of(const struct stat *status) {
    tgi_entry_kind kind = S_ISREG(status->st_mode)   ? TGI_FILE
                          : S_ISDIR(status->st_mode) ? TGI_FOLDER
                                                     : TGI_PIPE_OR_DEVICE;
    return (tgi_entry){kind, (uint64_t)status->st_size, (uint64_t)status->st_dev, status->st_ino};
}

tgi_entry tgi_entry_at(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? entry_of(&status) : (tgi_entry){0};
}

/* Folders */

bool tgi_make_folder(const char *path) {
    if (mkdir(path, 0777) == 0)
        return true;
    int cause = errno == EEXIST ? ENOTDIR : errno;
    bool is_there = tgi_entry_at(path).kind == TGI_FOLDER;
    errno = cause;
    return is_there;
}

tgi_listing *tgi_listing_open(const char *folder) { return (tgi_listing *)opendir(folder); }

const char *tgi_listing_next(tgi_listing *listing) {
    errno = 0;
    const struct dirent *entry = readdir((DIR *)listing);
    return entry ? entry->d_name : NULL;
}

void tgi_listing_close(tgi_listing *listing) { closedir((DIR *)listing); }

/* Reading */

int tgi_open_to_read(const char *path, tgi_entry *entry) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (descriptor < 0)
        return -1;
    if (fstat(descriptor, &status) != 0) {
        tgi_close(descriptor);
        return -1;
    }
    *entry = entry_of(&status);
    return descriptor;
}

int64_t tgi_read_at(int descriptor, uint64_t offset, void *data, size_t bytes) {
    ssize_t got;
    do
        got = pread(descriptor, data, bytes < INT_MAX ? bytes : INT_MAX, (off_t)offset);
    while (got < 0 && errno == EINTR);
    return got;
}

void tgi_close(int descriptor) {
    int cause = errno;
    close(descriptor);
    errno = cause;
}

/* Saving */

/* Where a path leads. realpath() would refuse a link to a file not yet saved. */
static bool follow_links(const char *path, char target[TGI_PATH_SIZE]) {
    char link[TGI_PATH_SIZE];
    size_t kept = 0;
    for (int hops = 0; hops < MOST_LINKS; hops++) {
        if (kept + strlen(path) >= TGI_PATH_SIZE) {
            errno = ENAMETOOLONG;
            return false;
        }
        memcpy(target + kept, path, strlen(path) + 1);
        ssize_t length = readlink(target, link, sizeof link - 1);
        if (length < 0)
            return true;
        link[length] = '\0';
        path = link;
        kept = link[0] == '/' ? 0 : tgi_folder_length(target);
    }
    errno = ELOOP;
    return false;
}

/* mkstemp() would ignore the umask. */
static int create_temporary(tgi_draft *draft, mode_t permissions) {
    for (unsigned attempt = 0;; attempt++) {
        if (snprintf(draft->temporary, TGI_PATH_SIZE, "%.*s.tapegrad-%ld-%u.tmp", (int)tgi_folder_length(draft->target),
                     draft->target, (long)getpid(), attempt) >= TGI_PATH_SIZE) {
            errno = ENAMETOOLONG;
            return -1;
        }
        int descriptor = open(draft->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions);
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
    }
}

bool tgi_draft_open(tgi_draft *draft, const char *path) {
    struct stat previous;
    bool exists = stat(path, &previous) == 0;
    /* An open file that has lost its name cannot be replaced either. */
    bool is_direct = exists && (!S_ISREG(previous.st_mode) || previous.st_nlink == 0);
    /* They hold from the start, since whoever opens the file while it is still empty can read on. */
    mode_t permissions = exists ? previous.st_mode & 0777 : 0666;
    draft->temporary[0] = '\0';
    int descriptor = is_direct                           ? open(path, O_WRONLY | O_TRUNC | O_CLOEXEC)
                     : follow_links(path, draft->target) ? create_temporary(draft, permissions)
                                                         : -1;
    if (descriptor < 0)
        return false;
    if (exists && !is_direct)
        fchmod(descriptor, permissions); /* The umask may have taken some. */
    draft->stream = fdopen(descriptor, "wb");
    if (!draft->stream) {
        tgi_close(descriptor);
        tgi_draft_discard(draft);
    }
    return draft->stream != NULL;
}

static bool reach_disk(int descriptor) {
#ifdef __APPLE__
    /* There fsync() leaves the bytes in the drive's cache. Not every file system has the stronger call. */
    if (fcntl(descriptor, F_FULLFSYNC) == 0)
        return true;
#endif
    return fsync(descriptor) == 0;
}

bool tgi_draft_close(tgi_draft *draft) {
    FILE *stream = draft->stream;
    bool is_whole = !ferror(stream) && fflush(stream) == 0 && (!draft->temporary[0] || reach_disk(fileno(stream)));
    int cause = errno;
    bool is_closed = fclose(stream) == 0;
    if (!is_whole)
        errno = cause;
    return is_whole && is_closed;
}

bool tgi_draft_publish(const tgi_draft *draft) {
    return !draft->temporary[0] || rename(draft->temporary, draft->target) == 0;
}

void tgi_draft_discard(const tgi_draft *draft) {
    int cause = errno;
    if (draft->temporary[0])
        unlink(draft->temporary);
    errno = cause;
}

/* Terminals */

int tgi_terminal_columns(FILE *stream) {
    if (!isatty(fileno(stream)))
        return -1;
    struct winsize window = {0};
    ioctl(fileno(stream), TIOCGWINSZ, &window);
    return window.ws_col;
}
