/* The life of a context, its settings and its keys. */
#include "runtime/context.h"
#include "common/cores.h"
#include "math/element.h"
#include "runtime/client/options.h"
#include "runtime/faults.h"
#include "runtime/upcalls.h"
#include "system/memory.h"

static size_t context_bytes(void) { return tgi_round_up(sizeof(tg_context), 64); }

static void open_backend(tg_context *context, const tg_context_options *options) {
    char message[TGI_MESSAGE_SIZE] = "";
    tg_status status = tgi_open_device(options, &context->host, &context->backend, message);
    if (status != TG_OK) {
        context->backend = NULL;
        tgi_raise(context, status, "%s", message);
    } else if (context->backend->device == TGI_DEVICE_CPU) {
        context->threads = (int)context->backend->workers;
    } else {
        context->threads = options->threads ? options->threads : (int)tgi_default_threads();
    }
}

tg_context *tg_context_create(const tg_context_options *given) {
    tg_context_options options;
    tgi_read_options(NULL, "", &options, sizeof options, given); /* read again below, where an error has a home */
    bool half_an_allocator = !options.allocator.allocate != !options.allocator.release;
    if (!options.allocator.allocate || half_an_allocator)
        options.allocator = (tg_allocator){tgi_system_allocate, tgi_system_release, NULL};
    tg_context *context = options.allocator.allocate(options.allocator.user, context_bytes());
    if (!context)
        return NULL;
    *context = (tg_context){.host.source = options.allocator,
                            .caller = "context_create",
                            .seed = options.seed,
                            .strict = options.strict,
                            .grad_enabled = true,
                            .is_cancellable = true};
    context->void_buffer.last_axis = TGI_PLAIN;
    tgi_handles_init(context);
    tgi_read_options(context, context->caller, &(tg_context_options){0}, sizeof options, given);
    if (half_an_allocator)
        tgi_refuse(context, "the allocator needs both an allocate and a release function");
    if (options.threads < 0)
        tgi_refuse(context, "threads is %d; it must not be negative", options.threads);
    if (options.threads > TGI_MOST_THREADS)
        tgi_refuse(context, "threads is %d; it must be at most %d", options.threads, TGI_MOST_THREADS);
    if (!tgi_failed(context) && tgi_open_root_scope(context))
        open_backend(context, &options);
    return context;
}

static void free_context(tg_context *context) {
    tgi_handles_free(context);
    tgi_free_user_ops(context);
    tgi_give_back(context, context->profile);
    if (context->backend)
        context->backend->destroy(context->backend);
    if (context->host_threads)
        context->host_threads->destroy(context->host_threads);
    tgi_cache_empty(&context->host);
    tg_allocator source = context->host.source;
    source.release(source.user, context, context_bytes());
}

void tgi_wind_up(tg_context *context) {
    tgi_end_user_ops(context); /* those registered after tg_context_destroy() */
    for (tgi_end_all_scopes(context); context->handles.live; tgi_collect_released(context))
        if (tgi_leave_unattended(context))
            return;
    free_context(context);
}

void tgi_drop_hold(tg_context *context) {
    if (atomic_fetch_sub(&context->handles.holds, 1) == 1)
        tgi_wind_up(context);
}

void tg_context_destroy(tg_context *context) {
    if (!context)
        return;
    tgi_end_user_ops(context);
    tg_tape_destroy(context->recording);
    context->recording = NULL;
    tgi_end_all_scopes(context);
    tg_empty_cache(context);
    tgi_drop_hold(context);
}

const char *tg_context_device(const tg_context *context) {
    return context && context->backend && context->backend->device == TGI_DEVICE_CUDA ? "cuda" : "cpu";
}

const char *tg_context_description(const tg_context *context) {
    return context && context->backend ? context->backend->description : "no device";
}

int tg_context_threads(const tg_context *context) { return context && context->backend ? context->threads : 1; }

tg_allocator tg_context_allocator(const tg_context *context) {
    return context && context->host.source.allocate != tgi_system_allocate ? context->host.source : (tg_allocator){0};
}

static const tgi_backend *cpu_of(tg_context *context) {
    if (context->backend->device == TGI_DEVICE_CPU)
        return context->backend;
    char message[TGI_MESSAGE_SIZE] = "";
    tg_context_options options = {.threads = context->threads, .isa = "portable", .memory_limit = context->host.limit};
    tg_status status =
        context->host_threads ? TG_OK : tgi_cpu_create(&options, &context->host, &context->host_threads, message);
    if (status != TG_OK)
        tgi_raise(context, status, "%s", message);
    return context->host_threads;
}

tg_status tg_parallel_for(tg_context *context, size_t count, tg_task task, void *user) {
    if (tgi_enter(context, "parallel_for") && (task || tgi_refuse(context, "task is NULL")) && cpu_of(context))
        tgi_cpu_run_tasks(cpu_of(context), count, task, user);
    return tg_error_status(context);
}

tg_status tg_synchronize(tg_context *context) {
    if (tgi_enter(context, "synchronize") && tgi_outside_step(context))
        tgi_wait(context);
    return tg_error_status(context);
}

void *tg_context_stream(tg_context *context) {
    void *stream = NULL;
    if (!tgi_enter(context, "context_stream") || !tgi_outside_step(context) || !context->backend->lend_stream)
        return NULL;
    return tgi_backend_ok(context, context->backend->lend_stream(context->backend, &stream)) ? stream : NULL;
}

tg_key tg_derive_key(tg_key key, uint64_t index) { return tgi_random_word(key, index); }

tg_key tg_next_key(tg_context *context) { return context ? tg_derive_key(context->seed, context->keys_drawn++) : 0; }

tg_key_state tg_context_key_state(const tg_context *context) {
    return context ? (tg_key_state){context->seed, context->keys_drawn} : (tg_key_state){0};
}

void tg_context_set_key_state(tg_context *context, tg_key_state state) {
    if (!context)
        return;
    context->seed = state.seed;
    context->keys_drawn = state.drawn;
}

bool tg_grad_enabled(const tg_context *context) { return context && context->grad_enabled; }

bool tg_set_grad_enabled(tg_context *context, bool enabled) {
    bool before = tg_grad_enabled(context);
    if (context)
        context->grad_enabled = enabled;
    return before;
}
