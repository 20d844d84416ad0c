/*
 * One captured run of a step: the device's graph, and what the run assumed and changed on the host.
 *
 * A replay skips the step's function. So the capture watches each outside tensor that the function touches, replays
 * only while they are as it found them, and repeats what the function did to their versions and gradients.
 */
#ifndef TGI_TAPE_CAPTURE_H
#define TGI_TAPE_CAPTURE_H

#include "tape/context.h"

typedef struct tgi_capture tgi_capture;

/* Opens a scope, and starts to watch. `*copies` replace the inputs. NULL, with no error, if memory is short. */
tgi_capture *tgi_capture_begin(tg_context *context, const tg_tensor *inputs, size_t count, const tg_tensor **copies);

/*
 * Ends that scope, and replaces `*result`, a handle of it or TG_NONE, with one for the caller. If the run cannot be
 * replayed, it destroys the capture and returns false.
 */
bool tgi_capture_end(tgi_capture *capture, const tg_tensor *inputs, tg_tensor *result);

/* Whether it will never replay again. */
bool tgi_capture_is_stale(const tgi_capture *capture);
bool tgi_capture_fits(const tgi_capture *capture, const tg_tensor *inputs, size_t count);
tg_tensor tgi_capture_replay(tgi_capture *capture, const tg_tensor *inputs);
void tgi_capture_destroy(tgi_capture *capture);

typedef enum tgi_access { TGI_USES_VALUE, TGI_READS_GRAD, TGI_CLEARS_GRAD } tgi_access;

void tgi_capture_watch(tgi_capture *capture, tg_tensor tensor, tgi_access access);

/* Call it before the access. */
static inline void tgi_note_access(tg_tensor tensor, tgi_access access) {
    if (tensor.context && tensor.context->capture)
        tgi_capture_watch(tensor.context->capture, tensor, access);
}

#endif
