/* Checkpoints, whose file only rank 0 touches. */
#include "common/options.h"
#include "dist/group.h"

static tg_checkpoint read_parts(tg_dist *dist, const char *caller, const tg_checkpoint *checkpoint) {
    tg_checkpoint parts;
    tgi_read_options(dist->context, caller, &parts, sizeof parts, checkpoint);
    if (!parts.model || tg_layer_context(parts.model) != dist->context)
        tg_fail(dist->context, TG_ERROR_HANDLE, "%s: the model is NULL or is not in the group's context", caller);
    for (size_t i = 0; i < parts.extra_count && tgi_dist_ok(dist); i++)
        if (!parts.extras || !parts.extras[i] || (parts.extras[i]->count && !parts.extras[i]->entries))
            tg_fail(dist->context, TG_ERROR_ARGUMENT, "%s: extra %zu is NULL", caller, i);
    return parts;
}

tg_status tg_dist_checkpoint_save(tg_dist *dist, const tg_checkpoint *checkpoint, const char *path) {
    if (!dist)
        return tgi_dist_status(dist);
    read_parts(dist, "dist_checkpoint_save", checkpoint);
    tg_synchronize(dist->context); /* A bad value that a device has met must not reach the file. */
    if (tgi_agree(dist, "calls tg_dist_checkpoint_save") && dist->rank == 0)
        tg_checkpoint_save(checkpoint, path);
    tgi_agree(dist, "has saved a checkpoint");
    return tgi_dist_status(dist);
}

static void broadcast_and_free(tg_dist *dist, tg_state_dict *dict) {
    tgi_broadcast_dict(dist, "tg_dist_checkpoint_load", dict);
    tg_free(dict);
}

static void broadcast_positions(tg_dist *dist, tg_loader *loader) {
    struct {
        tg_key_state keys;
        tg_position loader;
    } at = {tg_context_key_state(dist->context), tg_loader_position(loader)};
    if (!tgi_agree(dist, "resumes %s a loader", loader ? "with" : "without") ||
        !MPI_OK(dist, MPI_Bcast, &at, sizeof at, MPI_BYTE, 0, dist->comm))
        return;
    tg_context_set_key_state(dist->context, at.keys);
    if (loader)
        tg_loader_seek(loader, at.loader);
}

tg_status tg_dist_checkpoint_load(tg_dist *dist, const tg_checkpoint *checkpoint, const char *path) {
    if (!dist)
        return tgi_dist_status(dist);
    tg_checkpoint parts = read_parts(dist, "dist_checkpoint_load", checkpoint);
    if (!tgi_agree(dist, "calls tg_dist_checkpoint_load with %zu extras", parts.extra_count))
        return tgi_dist_status(dist);
    if (dist->rank == 0)
        tg_checkpoint_load(checkpoint, path);
    broadcast_and_free(dist, tg_layer_state_dict(parts.model));
    broadcast_and_free(dist, tg_optimizer_state_dict(parts.optimizer));
    broadcast_and_free(dist, tg_schedule_state_dict(parts.schedule));
    for (size_t i = 0; i < parts.extra_count; i++)
        tgi_broadcast_dict(dist, "tg_dist_checkpoint_load", parts.extras[i]);
    broadcast_positions(dist, parts.loader);
    tgi_agree(dist, "has loaded a checkpoint");
    return tgi_dist_status(dist);
}
