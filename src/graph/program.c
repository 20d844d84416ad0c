#include "graph/program.h"
#include "common/invariant.h"

static void free_entry(tg_context *context, const tgi_entry *entry) {
    if (entry->kind != TGI_MEMBER)
        tg_disown(entry->tensor);
    tgi_give_back(context, entry->attributes);
}

void tgi_program_destroy(tgi_program *program) {
    if (!program)
        return;
    tgi_drop_plans(&program->plans);
    for (uint32_t i = 0; i < program->length; i++)
        free_entry(program->context, &program->entries[i]);
    tgi_give_back(program->context, program->entries);
    tg_free(program->outputs);
    tg_free(program);
}

static bool writes(const tgi_entry *call) {
    uint32_t written = tgi_written_inputs(call->op, call->attributes);
    for (uint32_t i = 0; i < call->input_count; i++)
        if (call->inputs[i] != TGI_NO_ENTRY && tgi_among(call->op, written, i))
            return true;
    return false;
}

static bool is_needed(const tgi_entry *entry) {
    bool needed = entry->kind == TGI_INPUT || entry->uses;
    for (uint32_t i = 1; i < entry->output_count; i++)
        needed |= entry[i].uses > 0;
    return needed;
}

/* `last_use` holds each entry's new place meanwhile. */
static void drop_unused(tgi_program *program) {
    tgi_entry *entries = program->entries;
    for (uint32_t i = 0; i < program->output_count; i++)
        entries[program->outputs[i]].uses++;
    for (uint32_t at = program->length; at--;)
        for (uint32_t i = 0; i < entries[at].input_count && is_needed(&entries[at]); i++)
            if (entries[at].inputs[i] != TGI_NO_ENTRY)
                entries[entries[at].inputs[i]].uses++;
    int32_t kept = 0;
    bool stays = false;
    for (tgi_entry *each = entries; each < entries + program->length; each++) {
        stays = each->kind == TGI_FURTHER_OUTPUT ? stays : is_needed(each);
        each->last_use = stays ? kept++ : TGI_NO_ENTRY;
        for (uint32_t i = 0; stays && i < each->input_count; i++)
            each->inputs[i] = each->inputs[i] == TGI_NO_ENTRY ? TGI_NO_ENTRY : entries[each->inputs[i]].last_use;
    }
    for (uint32_t i = 0; i < program->output_count; i++)
        program->outputs[i] = entries[program->outputs[i]].last_use;
    for (const tgi_entry *each = entries; each < entries + program->length; each++) {
        if (each->last_use == TGI_NO_ENTRY)
            free_entry(program->context, each);
        else
            entries[each->last_use] = *each;
    }
    program->length = (uint32_t)kept;
}

static void note_inputs(tgi_entry *entries, int32_t at) {
    tgi_entry *call = &entries[at];
    call->is_steady = !call->op->is_random && !writes(call);
    for (uint32_t i = 0; i < call->input_count; i++)
        call->is_steady &= call->inputs[i] == TGI_NO_ENTRY || entries[call->inputs[i]].is_steady;
    for (uint32_t i = 0; i < call->input_count; i++) {
        if (call->inputs[i] == TGI_NO_ENTRY)
            continue;
        tgi_entry *input = &entries[call->inputs[i]];
        tgi_assert(input < call);
        input->last_use = at;
        input->feeds_steady |= call->is_steady;
        input->is_kept |= input->is_steady && !call->is_steady;
    }
}

void tgi_program_finish(tgi_program *program) {
    drop_unused(program);
    tgi_entry *entries = program->entries;
    for (int32_t at = 0; at < (int32_t)program->length; at++) {
        if (entries[at].kind == TGI_CALL)
            note_inputs(entries, at);
        if (entries[at].kind == TGI_FURTHER_OUTPUT)
            entries[at].is_steady = entries[at - 1].is_steady;
    }
    for (uint32_t i = 0; i < program->output_count; i++) {
        tgi_entry *output = &entries[program->outputs[i]];
        output->last_use = INT32_MAX;
        output->is_kept = output->is_steady;
    }
}

void tgi_program_apply(const tgi_program *program, int32_t call, tg_tensor *values) {
    tg_context *context = program->context;
    const tgi_entry *entry = &program->entries[call];
    size_t inputs_size = entry->input_count * sizeof(tg_tensor), attributes_size = entry->op->attributes_size;
    tg_tensor *inputs = tgi_failed(context) ? NULL : tgi_take(context, inputs_size + attributes_size);
    if (!inputs)
        return;
    for (uint32_t i = 0; i < entry->input_count; i++)
        inputs[i] = entry->inputs[i] == TGI_NO_ENTRY ? TG_NONE : values[entry->inputs[i]];
    void *attributes =
        memcpy(inputs + entry->input_count, entry->attributes, attributes_size); /* `infer` adds to them. */
    bool grad_enabled = context->grad_enabled;
    context->grad_enabled &= !entry->without_grad;
    tgi_apply_for(context, entry->op, inputs, entry->input_count, attributes, values + call, entry->output_count);
    context->grad_enabled = grad_enabled;
    tgi_give_back(context, inputs);
}

static bool is_computed(const tgi_entry *entry) { return entry->kind == TGI_CALL || entry->kind == TGI_FURTHER_OUTPUT; }

static uint64_t sum_of_versions(const tgi_program *program) {
    uint64_t sum = 0;
    for (const tgi_entry *each = program->entries; each < program->entries + program->length; each++) {
        const tgi_slot *slot = each->kind == TGI_MEMBER && each->feeds_steady ? tgi_find(each->tensor) : NULL;
        sum += slot ? tgi_cautious_version(tgi_owner(slot->buffer)) : 0;
    }
    return sum;
}

static void drop_if_spent(const tgi_program *program, const tg_tensor *values, int32_t value, int32_t call) {
    const tgi_entry *entry = value == TGI_NO_ENTRY ? NULL : &program->entries[value];
    if (entry && is_computed(entry) && !entry->is_kept && entry->last_use == call)
        tg_disown(values[value]);
}

static void keep_values(tgi_program *program, const tg_tensor *values) {
    for (uint32_t i = 0; i < program->length; i++) {
        tgi_entry *entry = &program->entries[i];
        if (is_computed(entry) && entry->is_kept) {
            tg_disown(entry->tensor);
            entry->tensor = tg_persist(values[i]);
        }
    }
    program->has_kept_values = true;
}

typedef enum keeping { COMPUTE_ALL, COMPUTE_AND_KEEP, REUSE_KEPT } keeping;

static void apply_entries(tgi_program *program, const tg_tensor *inputs, tg_tensor *outputs, keeping steady) {
    tg_context *context = program->context;
    tg_tensor *values = tgi_take(context, program->length * sizeof *values);
    if (!values)
        return;
    for (int32_t at = 0; at < (int32_t)program->length && !tgi_failed(context); at++) {
        const tgi_entry *entry = &program->entries[at];
        if (entry->kind == TGI_INPUT) {
            values[at] = entry->uses ? inputs[at] : TG_NONE;
        } else if (!is_computed(entry) || (steady == REUSE_KEPT && entry->is_steady)) {
            values[at] = entry->tensor;
        } else if (entry->kind == TGI_CALL) {
            tgi_program_apply(program, at, values);
            for (uint32_t i = 0; i < entry->input_count; i++)
                drop_if_spent(program, values, entry->inputs[i], at);
        }
    }
    for (uint32_t i = 0; i < program->output_count && !tgi_failed(context); i++) {
        int32_t output = program->outputs[i]; /* The caller may write to it. */
        outputs[i] = program->entries[output].is_steady ? tg_copy_to(context, values[output]) : values[output];
    }
    if (steady == COMPUTE_AND_KEEP && !tgi_failed(context))
        keep_values(program, values);
    tgi_give_back(context, values);
}

static void apply_for_plan(void *user, const tg_tensor *inputs, tg_tensor *outputs) {
    apply_entries(user, inputs, outputs, REUSE_KEPT);
}

static bool adds_to_tape(const tgi_program *program) {
    bool adds = false;
    for (const tgi_entry *each = program->entries; each < program->entries + program->length; each++)
        adds |= each->kind == TGI_MEMBER && program->context->grad_enabled && tg_requires_grad(each->tensor);
    return adds;
}

void tgi_program_run(tgi_program *program, const tg_tensor *inputs, size_t count, tg_tensor *outputs) {
    tg_context *context = program->context;
    tgi_work work = {apply_for_plan, program, inputs, outputs, count, program->output_count};
    /* A step's plan and a recording must hold the calls themselves, or they would miss a change to the members. */
    if (context->capture || context->recording) {
        apply_entries(program, inputs, outputs, COMPUTE_ALL);
    } else if (!program->has_kept_values || program->kept_at != sum_of_versions(program)) {
        tgi_drop_plans(&program->plans);
        program->has_kept_values = false;
        program->kept_at = sum_of_versions(program);
        apply_entries(program, inputs, outputs, COMPUTE_AND_KEEP);
    } else if (tgi_may_plan(context, &work) && !adds_to_tape(program)) {
        tgi_run_planned(context, &program->plans, &work);
    } else {
        apply_entries(program, inputs, outputs, REUSE_KEPT);
    }
}
