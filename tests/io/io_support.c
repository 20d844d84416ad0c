#include "io_support.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

static void *allocate_capped(void *user, size_t bytes) {
    (void)user;
    return bytes <= 1 << 20 ? aligned_alloc(64, bytes) : NULL;
}

static void release_capped(void *user, void *block, size_t bytes) {
    (void)user, (void)bytes;
    free(block);
}

int create_capped_context(void **state) {
    *state = test_context(TG_CONTEXT(.allocator = {allocate_capped, release_capped, NULL}));
    return 0;
}

tensor_pair first_batch(tg_context *context, tg_dataset *dataset, const tg_loader_options *options) {
    tg_loader *loader = tg_loader_create(dataset, options);
    tg_dataset_destroy(dataset);
    tg_batch batch;
    tg_loader_next(loader, &batch);
    tensor_pair pair = {tg_batch_inputs(batch), tg_batch_targets(batch)};
    tg_loader_destroy(loader);
    assert_ok(context);
    return pair;
}

const char *cut_file(const char *path, size_t bytes) {
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(truncate(path, status.st_size - (off_t)bytes), 0);
    return path;
}

const char *file_text(const char *path) {
    static char *text;
    free(text);
    text = test_read_file(path, NULL);
    return text;
}

size_t count_matches(const char *text, const char *pattern) {
    size_t count = 0;
    for (text = strstr(text, pattern); text; text = strstr(text + 1, pattern))
        count++;
    return count;
}

int run_program(const char *const *arguments) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, test_path("out"), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, test_path("err"), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    pid_t child;
    int failure = posix_spawnp(&child, arguments[0], &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        return -1;
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}
