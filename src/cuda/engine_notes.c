#include "cuda/engine_notes.h"

static bool is_acceptable(const tgi_engine_wishes *wishes, cudnnBackendNumericalNote_t note) {
    switch (note) {
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
    case CUDNN_NUMERICAL_NOTE_FFT: return false;
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return wishes->problem->dtype != TG_F32 || wishes->problem->allow_tf32;
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC: return wishes->autotune;
    /* Its transforms make values that 16 bits or TF32 cannot hold. */
    case CUDNN_NUMERICAL_NOTE_WINOGRAD:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13:
        return wishes->autotune && wishes->problem->dtype == TG_F32 && !wishes->problem->allow_tf32;
    default: return true;
    }
}

cudnnStatus_t tgi_engine_suits(cudnnBackendDescriptor_t config, const tgi_engine_wishes *wishes, bool *suits) {
    tgi_descriptors set = {0};
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    cudnnBackendBehaviorNote_t behaviours[CUDNN_BEHAVIOR_NOTE_TYPE_COUNT];
    tgi_begin(&set, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    cudnnBackendDescriptor_t engine = set.made[0];
    tgi_get(&set, config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &engine);
    int64_t note_count = tgi_get(&set, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                 CUDNN_NUMERICAL_NOTE_TYPE_COUNT, notes);
    int64_t behaviour_count = tgi_get(&set, engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                      CUDNN_BEHAVIOR_NOTE_TYPE_COUNT, behaviours);
    bool needs_compiling = false;
    for (int64_t i = 0; i < behaviour_count; i++)
        needs_compiling |= behaviours[i] == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
    *suits = set.status == CUDNN_STATUS_SUCCESS && needs_compiling == wishes->compiles;
    for (int64_t i = 0; i < note_count; i++)
        *suits = *suits && is_acceptable(wishes, notes[i]);
    return tgi_destroy_descriptors(&set);
}
