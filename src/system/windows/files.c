/* Only the wide calls of Windows take every name. The narrow ones read a path in the code page of the machine. */
#include "system/files.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

/* Others may write, rename and delete a file that we have open, as on the other systems. */
enum { SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };
enum { MOST_AT_ONCE = 16 << 20 }; /* A larger read can fail on a network drive. */

void tgi_describe_errno(int code, char *text, size_t size) {
    snprintf(text, size, "%s",
             code == EILSEQ ? "the path is not UTF-8" : strerror(code)); /* Each thread has its own. */
}

/* Sets errno from the system's last error, and returns false. */
static bool fail(void) {
    switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_BAD_NETPATH:
    case ERROR_BAD_NET_NAME: errno = ENOENT; break;
    case ERROR_ACCESS_DENIED:
    case ERROR_LOCK_VIOLATION:
    case ERROR_SHARING_VIOLATION: errno = EACCES; break;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS: errno = EEXIST; break;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL: errno = ENOSPC; break;
    case ERROR_OUTOFMEMORY:
    case ERROR_NOT_ENOUGH_MEMORY: errno = ENOMEM; break;
    case ERROR_INSUFFICIENT_BUFFER:
    case ERROR_FILENAME_EXCED_RANGE: errno = ENAMETOOLONG; break;
    case ERROR_INVALID_NAME:
    case ERROR_BAD_PATHNAME: errno = EINVAL; break;
    case ERROR_DIRECTORY: errno = ENOTDIR; break;
    case ERROR_WRITE_PROTECT: errno = EROFS; break;
    case ERROR_TOO_MANY_OPEN_FILES: errno = EMFILE; break;
    case ERROR_NO_UNICODE_TRANSLATION: errno = EILSEQ; break;
    default: errno = EIO;
    }
    return false;
}

/* For a call that returns a length: 0 if it fails, and the room that it needs if it has too little. */
static bool fits(DWORD length, DWORD room) {
    if (length >= room)
        SetLastError(ERROR_INSUFFICIENT_BUFFER);
    return (length > 0 && length < room) || fail();
}

/* Paths */

#define ANY_LENGTH L"\\\\?\\" /* Without this prefix, a path has 259 characters at most. */
#define ANY_LENGTH_SHARE ANY_LENGTH L"UNC\\"

static bool starts_with(const wchar_t *text, const wchar_t *start) { return wcsncmp(text, start, wcslen(start)) == 0; }

/* The absolute path, with room for two more characters. */
static bool widen(const char *path, wchar_t wide[TGI_PATH_SIZE]) {
    enum { ROOM = TGI_PATH_SIZE - sizeof ANY_LENGTH_SHARE };
    wchar_t full[ROOM];
    if (!*path) {
        errno = ENOENT;
        return false;
    }
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide, TGI_PATH_SIZE))
        return fail();
    if (!fits(GetFullPathNameW(wide, ROOM, full, NULL), ROOM))
        return false;
    bool is_device = starts_with(full, ANY_LENGTH) || starts_with(full, L"\\\\.\\");
    bool is_share = !is_device && starts_with(full, L"\\\\");
    wcscpy(wide, is_device ? L"" : is_share ? ANY_LENGTH_SHARE : ANY_LENGTH);
    wcscat(wide, is_share ? full + 2 : full);
    return true;
}

static bool narrow(const wchar_t *wide, char *text, int size) {
    return WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, size, NULL, NULL) || fail();
}

/* NULL on failure. With that flag, the call also opens a folder. */
static HANDLE open_path(const char *path, DWORD access, DWORD disposition, SECURITY_ATTRIBUTES *security) {
    wchar_t wide[TGI_PATH_SIZE];
    if (!widen(path, wide))
        return NULL;
    HANDLE file = CreateFileW(wide, access, SHARE_ALL, security, disposition,
                              disposition == OPEN_EXISTING ? FILE_FLAG_BACKUP_SEMANTICS : 0, NULL);
    return file != INVALID_HANDLE_VALUE || fail() ? file : NULL;
}

bool tgi_is_separator(char letter) { return letter == '/' || letter == '\\'; }

size_t tgi_folder_length(const char *path) {
    size_t length = strlen(path);
    while (length > 0 && !tgi_is_separator(path[length - 1]) && !(length == 2 && path[1] == ':'))
        length--;
    return length;
}

bool tgi_resolve_path(const char *path, char resolved[TGI_PATH_SIZE]) {
    HANDLE file = open_path(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, NULL);
    if (!file)
        return false;
    wchar_t wide[TGI_PATH_SIZE];
    bool found = fits(GetFinalPathNameByHandleW(file, wide, TGI_PATH_SIZE, 0), TGI_PATH_SIZE);
    CloseHandle(file);
    if (!found)
        return false;
    bool is_share = starts_with(wide, ANY_LENGTH_SHARE);
    wchar_t *start = wide + (is_share ? wcslen(ANY_LENGTH_SHARE) - 2 : wcslen(ANY_LENGTH));
    if (is_share)
        *start = L'\\';
    for (wchar_t *at = start; (at = wcschr(at, L'\\'));)
        *at = L'/';
    return narrow(start, resolved, TGI_PATH_SIZE);
}

/* Entries */

static uint64_t joined(DWORD high, DWORD low) { return (uint64_t)high << 32 | low; }

static tgi_entry entry_of(HANDLE file) {
    BY_HANDLE_FILE_INFORMATION facts;
    if (GetFileType(file) != FILE_TYPE_DISK)
        return (tgi_entry){.kind = TGI_PIPE_OR_DEVICE};
    if (!GetFileInformationByHandle(file, &facts)) {
        fail();
        return (tgi_entry){0};
    }
    return (tgi_entry){facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? TGI_FOLDER : TGI_FILE,
                       joined(facts.nFileSizeHigh, facts.nFileSizeLow), facts.dwVolumeSerialNumber,
                       joined(facts.nFileIndexHigh, facts.nFileIndexLow)};
}

tgi_entry tgi_entry_at(const char *path) {
    HANDLE file = open_path(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, NULL);
    if (!file)
        return (tgi_entry){0};
    tgi_entry entry = entry_of(file);
    CloseHandle(file);
    return entry;
}

/* Folders */

bool tgi_make_folder(const char *path) {
    wchar_t wide[TGI_PATH_SIZE];
    if (widen(path, wide) && (CreateDirectoryW(wide, NULL) || fail()))
        return true;
    int cause = errno == EEXIST ? ENOTDIR : errno;
    bool is_there = tgi_entry_at(path).kind == TGI_FOLDER;
    errno = cause;
    return is_there;
}

struct tgi_listing {
    HANDLE search; /* It is invalid for the root of an empty drive, which lacks even ".". */
    bool has_begun;
    WIN32_FIND_DATAW found;
    char name[3 * MAX_PATH];
};

tgi_listing *tgi_listing_open(const char *folder) {
    wchar_t pattern[TGI_PATH_SIZE];
    tgi_entry_kind kind = tgi_entry_at(folder).kind;
    if (kind != TGI_NO_ENTRY && kind != TGI_FOLDER)
        errno = ENOTDIR;
    tgi_listing *listing = kind == TGI_FOLDER && widen(folder, pattern) ? calloc(1, sizeof *listing) : NULL;
    if (!listing)
        return NULL;
    wcscat(pattern, pattern[wcslen(pattern) - 1] == L'\\' ? L"*" : L"\\*");
    listing->search = FindFirstFileW(pattern, &listing->found);
    if (listing->search != INVALID_HANDLE_VALUE || GetLastError() == ERROR_FILE_NOT_FOUND)
        return listing;
    fail();
    free(listing);
    return NULL;
}

const char *tgi_listing_next(tgi_listing *listing) {
    errno = 0;
    if (listing->search == INVALID_HANDLE_VALUE)
        return NULL;
    if (listing->has_begun && !FindNextFileW(listing->search, &listing->found)) {
        if (GetLastError() != ERROR_NO_MORE_FILES)
            fail();
        return NULL;
    }
    listing->has_begun = true;
    return narrow(listing->found.cFileName, listing->name, sizeof listing->name) ? listing->name : NULL;
}

void tgi_listing_close(tgi_listing *listing) {
    if (listing->search != INVALID_HANDLE_VALUE)
        FindClose(listing->search);
    free(listing);
}

/* Reading */

static HANDLE handle_of(int descriptor) { return (HANDLE)_get_osfhandle(descriptor); }

/* It takes over the handle, which may be the NULL of a failure. */
static int descriptor_of(HANDLE file, int flags) {
    int descriptor = file ? _open_osfhandle((intptr_t)file, flags | _O_BINARY | _O_NOINHERIT) : -1;
    if (file && descriptor < 0)
        CloseHandle(file);
    return descriptor;
}

int tgi_open_to_read(const char *path, tgi_entry *entry) {
    int descriptor = descriptor_of(open_path(path, GENERIC_READ, OPEN_EXISTING, NULL), _O_RDONLY);
    if (descriptor >= 0 && (*entry = entry_of(handle_of(descriptor))).kind == TGI_NO_ENTRY) {
        tgi_close(descriptor);
        return -1;
    }
    return descriptor;
}

int64_t tgi_read_at(int descriptor, uint64_t offset, void *data, size_t bytes) {
    OVERLAPPED place = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
    DWORD got = 0;
    bool done = ReadFile(handle_of(descriptor), data, bytes < MOST_AT_ONCE ? (DWORD)bytes : MOST_AT_ONCE, &got, &place);
    return done || GetLastError() == ERROR_HANDLE_EOF || fail() ? (int64_t)got : -1;
}

void tgi_close(int descriptor) {
    int cause = errno;
    _close(descriptor);
    errno = cause;
}

/* Saving */

/* It takes over the handle, which may be the NULL of a failure. */
static FILE *stream_of(HANDLE file) {
    int descriptor = descriptor_of(file, _O_RDWR);
    FILE *stream = descriptor < 0 ? NULL : _fdopen(descriptor, "wb");
    if (descriptor >= 0 && !stream)
        tgi_close(descriptor);
    return stream;
}

/* Who may use a file, for free(). NULL if there is no file, or if its drive keeps no such list. */
static void *permissions_of(const char *path) {
    wchar_t wide[TGI_PATH_SIZE];
    DWORD bytes = 0;
    if (widen(path, wide))
        GetFileSecurityW(wide, DACL_SECURITY_INFORMATION, NULL, 0, &bytes);
    void *permissions = bytes ? malloc(bytes) : NULL;
    if (permissions && GetFileSecurityW(wide, DACL_SECURITY_INFORMATION, permissions, bytes, &bytes))
        return permissions;
    free(permissions);
    return NULL;
}

static HANDLE create_temporary(tgi_draft *draft, SECURITY_ATTRIBUTES *security) {
    for (unsigned attempt = 0;; attempt++) {
        if (snprintf(draft->temporary, TGI_PATH_SIZE, "%.*s.tapegrad-%lu-%u.tmp", (int)tgi_folder_length(draft->target),
                     draft->target, GetCurrentProcessId(), attempt) >= TGI_PATH_SIZE) {
            errno = ENAMETOOLONG;
            return NULL;
        }
        HANDLE file = open_path(draft->temporary, GENERIC_WRITE, CREATE_NEW, security);
        if (file || errno != EEXIST)
            return file;
    }
}

/* To ask a named pipe what it is would use up its reader's connection. */
static bool names_a_pipe(const char *path) {
    wchar_t wide[TGI_PATH_SIZE];
    return widen(path, wide) && _wcsnicmp(wide, L"\\\\.\\pipe\\", wcslen(L"\\\\.\\pipe\\")) == 0;
}

bool tgi_draft_open(tgi_draft *draft, const char *path) {
    tgi_entry_kind kind = names_a_pipe(path) ? TGI_PIPE_OR_DEVICE : tgi_entry_at(path).kind;
    draft->temporary[0] = '\0';
    if (kind == TGI_FOLDER || (kind == TGI_NO_ENTRY && errno != ENOENT)) {
        errno = kind == TGI_FOLDER ? EISDIR : errno;
        return false;
    }
    if (kind == TGI_PIPE_OR_DEVICE) {
        draft->stream = stream_of(open_path(path, GENERIC_WRITE, OPEN_EXISTING, NULL));
        return draft->stream != NULL;
    }
    if (!tgi_resolve_path(path, draft->target))
        snprintf(draft->target, TGI_PATH_SIZE, "%s", path); /* One that is cut fails below. */
    SECURITY_ATTRIBUTES security = {sizeof security, permissions_of(draft->target), FALSE};
    HANDLE file = create_temporary(draft, &security);
    free(security.lpSecurityDescriptor);
    draft->stream = stream_of(file);
    if (file && !draft->stream)
        tgi_draft_discard(draft);
    return draft->stream != NULL;
}

bool tgi_draft_close(tgi_draft *draft) {
    FILE *stream = draft->stream;
    bool is_whole = !ferror(stream) && fflush(stream) == 0 &&
                    (!draft->temporary[0] || FlushFileBuffers(handle_of(_fileno(stream))) || fail());
    int cause = errno;
    bool is_closed = fclose(stream) == 0;
    if (!is_whole)
        errno = cause;
    return is_whole && is_closed;
}

/* This also replaces a file that is open, which keeps its old content. It needs Windows 10 and NTFS. */
static bool rename_as_posix(const char *path, const wchar_t *target) {
    enum { RENAME_INFO_EX = 22, REPLACE_IF_EXISTS = 1, POSIX_SEMANTICS = 2 }; /* Older headers lack them. */
    struct {
        DWORD flags;
        HANDLE root;
        DWORD name_bytes;
        wchar_t name[TGI_PATH_SIZE];
    } request = {REPLACE_IF_EXISTS | POSIX_SEMANTICS, NULL, (DWORD)(wcslen(target) * sizeof *target), L""};
    wcscpy(request.name, target);
    HANDLE file = open_path(path, DELETE, OPEN_EXISTING, NULL);
    if (!file)
        return false;
    bool done = SetFileInformationByHandle(file, (FILE_INFO_BY_HANDLE_CLASS)RENAME_INFO_EX, &request, sizeof request);
    CloseHandle(file);
    return done;
}

bool tgi_draft_publish(const tgi_draft *draft) {
    wchar_t temporary[TGI_PATH_SIZE], target[TGI_PATH_SIZE];
    if (!draft->temporary[0])
        return true;
    if (!widen(draft->temporary, temporary) || !widen(draft->target, target))
        return false;
    return rename_as_posix(draft->temporary, target) ||
           MoveFileExW(temporary, target, MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH) || fail();
}

void tgi_draft_discard(const tgi_draft *draft) {
    wchar_t wide[TGI_PATH_SIZE];
    int cause = errno;
    if (draft->temporary[0] && widen(draft->temporary, wide))
        DeleteFileW(wide);
    errno = cause;
}

/* Terminals */

int tgi_terminal_columns(FILE *stream) {
    CONSOLE_SCREEN_BUFFER_INFO console;
    if (_fileno(stream) < 0 || !GetConsoleScreenBufferInfo(handle_of(_fileno(stream)), &console))
        return -1;
    return console.dwSize.X;
}
