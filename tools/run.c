/* Runs a model on the tensors of a file. Each timed call starts from host memory and ends there. */
#include "commands.h"
#include "system/clock.h"
#include "system/program.h"
#include <string.h>

/* A tensor's elements on the host. */
typedef struct array {
    tg_dtype dtype;
    tg_dims shape;
    size_t count;
    void *data;
} array;

typedef struct job {
    tg_context *context;
    tg_layer *model;
    bool trains;
    int64_t peak_bytes; /* Of resident memory, beyond that before the first call. */
    size_t input_count, output_count;
    array *inputs, *seeds, *results; /* One block. An output has no seed if its `data` is NULL. */
    tg_tensor *given, *outputs;      /* One block. */
} job;

static bool goes_well(const job *j) { return tg_error_status(j->context) == TG_OK; }

static void store(array *to, tg_tensor tensor) {
    if (!to->data || to->count != tg_numel(tensor)) {
        tg_free(to->data);
        to->data = tg_allocate(tensor.context, tg_numel(tensor) + 1, sizeof(double));
    }
    *to = (array){tg_dtype_of(tensor), tg_shape(tensor), tg_numel(tensor), to->data};
    tg_read(tensor, to->dtype, to->data, to->count);
}

static tg_tensor tensor_of(const job *j, const array *from) {
    return tg_from_host(j->context, from->dtype, from->shape, from->data);
}

static const char *output_name(const job *j, size_t output) {
    return tg_graph_node_at(j->model, tg_graph_output(j->model, output))->name;
}

/* For tg_free(). */
static char *joined(const job *j, const char *prefix, const char *name) {
    size_t size = strlen(prefix) + strlen(name) + 1;
    char *text = tg_allocate(j->context, size, 1);
    if (text)
        snprintf(text, size, "%s%s", prefix, name);
    return text;
}

static void read_inputs(const job *j, const char *path) {
    tg_scope scope = tg_scope_begin(j->context);
    tg_safetensors *file = tg_safetensors_open(j->context, path);
    for (size_t i = 0; i < j->input_count && goes_well(j); i++)
        store(&j->inputs[i], tg_safetensors_read(file, tg_graph_node_at(j->model, tg_graph_input(j->model, i))->name));
    bool has_seed = false;
    for (size_t i = 0; j->trains && i < j->output_count && goes_well(j); i++) {
        char *name = joined(j, "seed.", output_name(j, i));
        if (name && tg_safetensors_find(file, name))
            store(&j->seeds[i], tg_safetensors_read(file, name));
        has_seed |= j->seeds[i].data != NULL;
        tg_free(name);
    }
    if (j->trains && !has_seed)
        tg_fail(j->context, TG_ERROR_ARGUMENT, "%s: --train needs the cotangent of an output, such as \"seed.%s\"",
                path, output_name(j, 0));
    tg_safetensors_close(file);
    tg_scope_end(scope);
}

/* One pass serves all outputs, as that of their products with the seeds. */
static void run_backward(const job *j) {
    tg_tensor root = TG_NONE, seed = TG_NONE;
    for (size_t i = 0; i < j->output_count && goes_well(j); i++) {
        tg_tensor output = j->outputs[i];
        if (j->seeds[i].data && !tg_dims_equal(j->seeds[i].shape, tg_shape(output)))
            tg_fail(j->context, TG_ERROR_ARGUMENT, "\"seed.%s\" has shape %s, and the output has %s", output_name(j, i),
                    tg_dims_format(j->seeds[i].shape).text, tg_dims_format(tg_shape(output)).text);
        if (!j->seeds[i].data || !tg_requires_grad(output))
            continue;
        tg_tensor own = tensor_of(j, &j->seeds[i]);
        own = tg_dtype_of(own) == tg_dtype_of(output) ? own : tg_cast(own, tg_dtype_of(output));
        if (tg_is_none(root)) {
            root = output;
            seed = own;
            continue;
        }
        tg_tensor earlier = tg_is_none(seed) ? root : tg_cast(tg_sum(tg_mul(root, seed), TG_NO_DIMS, false), TG_F64);
        root = tg_add(earlier, tg_cast(tg_sum(tg_mul(output, own), TG_NO_DIMS, false), TG_F64));
        seed = TG_NONE;
    }
    if (!tg_is_none(root))
        tg_backward_with(root, TG_BACKWARD(.cotangent = seed));
}

/* The bytes that are resident now, where a new peak starts. */
static int64_t reset_resident_peak(tg_context *context) {
    tg_empty_cache(context);
    int64_t bytes = tgi_reset_resident_peak();
    if (bytes < 0)
        tg_fail(context, TG_ERROR_STATE, "--peak-memory needs Linux's /proc");
    return bytes;
}

static double call_once(const job *j) {
    double start = tgi_seconds();
    tg_scope scope = j->trains ? tg_scope_begin(j->context) : tg_no_grad_begin(j->context);
    tg_layer_zero_grad(j->model);
    for (size_t i = 0; i < j->input_count; i++)
        j->given[i] = tensor_of(j, &j->inputs[i]);
    tg_forward_many(j->model, j->given, j->input_count, j->outputs, j->output_count);
    if (j->trains)
        run_backward(j);
    for (size_t i = 0; i < j->output_count && goes_well(j); i++)
        store(&j->results[i], j->outputs[i]);
    tg_scope_end(scope);
    return tgi_seconds() - start;
}

static void save_results(const job *j, const char *path) {
    tg_state_dict *state = tg_layer_state_dict(j->model);
    tg_named_tensor *results = state ? tg_allocate(j->context, j->output_count + state->count, sizeof *results) : NULL;
    size_t count = 0;
    for (; results && count < j->output_count; count++)
        results[count] = (tg_named_tensor){output_name(j, count), tensor_of(j, &j->results[count])};
    for (size_t i = 0; results && j->trains && i < state->count; i++) {
        tg_tensor tensor = state->entries[i].tensor;
        if (state->entries[i].role == TG_STATE_PARAMETER)
            results[count++] = (tg_named_tensor){joined(j, "grad.", state->entries[i].name),
                                                 tg_has_grad(tensor) ? tg_grad(tensor) : tg_full_like(tensor, 0)};
    }
    tg_safetensors_save(j->context, results, count, path, NULL);
    for (size_t i = j->output_count; i < count; i++)
        tg_free((void *)results[i].name);
    tg_free(results);
    tg_free(state);
}

static double run_model(job *j, const command_line *line) {
    j->input_count = tg_graph_input_count(j->model);
    j->output_count = tg_graph_output_count(j->model);
    size_t array_count = j->input_count + 2 * j->output_count, repeats = (size_t)line->repeat;
    j->inputs = tg_allocate(j->context, array_count, sizeof *j->inputs);
    j->given = tg_allocate(j->context, j->input_count + j->output_count, sizeof *j->given);
    double *seconds = tg_allocate(j->context, repeats, sizeof *seconds);
    if (j->inputs && j->given && seconds) {
        j->seeds = j->inputs + j->input_count;
        j->results = j->seeds + j->output_count;
        j->outputs = j->given + j->input_count;
        (j->trains ? tg_layer_train : tg_layer_eval)(j->model);
        read_inputs(j, line->inputs);
        int64_t resident = line->peak_memory ? reset_resident_peak(j->context) : 0;
        for (size_t i = 0; i < repeats && goes_well(j); i++)
            seconds[i] = call_once(j);
        j->peak_bytes = line->peak_memory ? tgi_resident_peak() - resident : 0;
        save_results(j, line->out);
    }
    double median = median_ms(seconds, repeats);
    for (size_t i = 0; j->inputs && i < array_count; i++)
        tg_free(j->inputs[i].data);
    tg_free(j->inputs);
    tg_free(j->given);
    tg_free(seconds);
    return median;
}

int run_command(tg_context *context, const command_line *line) {
    const char *path = line->files[0];
    if (is_same_entry(line->out, path) || is_same_entry(line->out, line->inputs))
        tg_fail(context, TG_ERROR_ARGUMENT, "the results would replace the %s; give --out another file",
                is_same_entry(line->out, path) ? "model" : "inputs");
    job j = {context, .trains = line->train};
    j.model = goes_well(&j) ? load_model(context, path) : NULL;
    double milliseconds = j.model ? run_model(&j, line) : 0;
    tg_layer_destroy(j.model);
    report_run(line, path, goes_well(&j) ? NULL : without_path(tg_error(context), path), milliseconds, j.peak_bytes);
    return goes_well(&j) ? 0 : EXIT_REFUSED;
}
