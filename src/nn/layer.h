/* What the layers share. */
#ifndef TGI_NN_LAYER_H
#define TGI_NN_LAYER_H

#include "nn/names.h"
#include "nn/support.h"
#include "runtime/client/status.h"

#include <tapegrad/nn.h>

#define TGI_LONGEST_PATH 512
#define TGI_GRAPH_PART "GraphPart" /* The type of a layer that holds some of a graph's tensors, and never runs. */
#define TGI_MOST_BUILT_IN_OUTPUTS 3

/* A parameter or other tensor of one layer. */
typedef struct tgi_member {
    tgi_named key; /* Points at `name`. */
    struct tgi_member *next;
    tg_tensor tensor;
    tg_state_role role;
    bool at_least_f32;
    char name[];
} tgi_member;

/* Computes a layer. It clears each part of the epilogue that it applied, and the caller applies the rest. */
typedef tg_tensor (*tgi_forward)(tg_layer *layer, tg_tensor x, tg_forward_options *epilogue);

/* The children of a layer by their places. The list has the truth, and this is filled from it as it is asked. */
typedef struct tgi_child_index {
    size_t filled, capacity;
    tg_layer *at[];
} tgi_child_index;

struct tg_layer {
    tgi_named key; /* Its name in its parent. */
    tg_context *context;
    tg_layer *parent, *children, *last_child, *previous, *next;
    size_t place; /* In the parent's index, if that has come so far. */
    tgi_child_index *index;
    tgi_member *members, *last_member;
    tgi_names child_names, member_names;
    char type[48];
    tgi_forward forward; /* Unless the definition has `forward_many`. */
    size_t input_count, output_count;
    bool takes_fewer;                /* A call may leave out the last inputs and outputs. */
    struct tgi_layer_hook *hooks[2]; /* By tg_hook_point. */
    uint64_t hooks_added;
    bool recomputes;
    void (*describe)(const void *settings, tg_description *description); /* Optional. */
    bool runs_children;
    bool is_replacement;      /* It has taken the place of another. */
    tg_activation activation; /* Set in a layer that is only this activation, which another op can apply for it. */
    bool has_autocast;        /* Without it the layer follows its parent. */
    tg_dtype autocast;
    /* What follows from its own autocast and that above it. An f32 part of a 16-bit model casts its operands back. */
    bool casts;
    tg_dtype computes_in;
    bool training;
    bool trains_for_now;     /* While it is recorded. */
    bool commutes_with_relu; /* A max pool: a ReLU before it has less to do after it. */
    int running;             /* The calls of it that have not returned. Until then it stays in its place. */
    int visits;              /* The same for the calls of tg_layer_visit(). */
    int depth;               /* While it runs: the layers that run around it. */
    bool tracing;            /* A summary is running. */
    bool traced;
    tg_dims *traced_shapes; /* One for each output. It points at `own_shapes`, or at `storage` in a user's layer. */
    tg_dims own_shapes[TGI_MOST_BUILT_IN_OUTPUTS];
    tg_layer_definition definition;
    const void *settings; /* What the kind of layer needs; it points at `storage`. */
    max_align_t storage[];
};

/* A layer with a copy of `settings`, or NULL with an error raised. */
tg_layer *tgi_layer_new(tg_context *context, const char *type, tgi_forward forward, const void *settings,
                        size_t settings_size);

/* Gives a layer, which may be NULL, several inputs and outputs, of which a call may leave out all but the first. */
tg_layer *tgi_with_tensors(tg_layer *layer, void (*forward_many)(tg_layer *, const tg_tensor *, tg_tensor *),
                           size_t input_count, size_t output_count);

/* Gives a layer, which may be NULL, the function that adds its settings to its description. */
tg_layer *tgi_described_by(tg_layer *layer, void (*describe)(const void *settings, tg_description *description));

/* Ends a constructor: the layer, or NULL after destroying it if an error is pending. */
tg_layer *tgi_layer_finish(tg_layer *layer);

/* A member holds a reference of tg_retain(), so layers and users share a handle in any order. */
void tgi_hold_member(tgi_member *member, tg_tensor tensor);

/* Takes over the tensor, also when it returns NULL. */
tgi_member *tgi_add_member(tg_layer *layer, const char *name, tg_tensor tensor, tg_state_role role);

/* The same without a check of the name. The handle also stays its owner's. */
tgi_member *tgi_share_member(tg_layer *layer, const char *name, tg_tensor tensor, tg_state_role role);

/* The member at a path, and the layer that holds it, or NULL. */
tgi_member *tgi_find_member(const tg_layer *layer, const char *path, const tg_layer **holder);

/* One of the layer's own tensors, or TG_NONE. */
tg_tensor tgi_member_tensor(const tg_layer *layer, const char *name);

/* The same in the dtype that the layer computes in. */
tg_tensor tgi_weight(const tg_layer *layer, const char *name);

/* The layer after `layer` when `root` and all below it are listed parents first, or NULL. */
tg_layer *tgi_next_layer(const tg_layer *root, const tg_layer *layer);

const tg_layer *tgi_root_of(const tg_layer *layer);

/* Writes the path from `root` down to `layer`. Returns false if it does not fit. */
bool tgi_layer_path(const tg_layer *root, const tg_layer *layer, char path[TGI_LONGEST_PATH]);

/* The parameters and other tensors of `root` and all below it. A shared one counts for each holder. */
size_t tgi_member_count(const tg_layer *root);

/* Brings `casts` and `computes_in` up to date in a layer that has a new parent, and below it. */
void tgi_inherit_autocast(tg_layer *root);

/* Makes a layer and all below it part of a running summary, or no longer. */
void tgi_set_tracing(tg_layer *root, bool tracing);

static inline bool tgi_is_live_in(const tg_layer *layer, tg_tensor tensor) {
    return tensor.context == layer->context && tg_is_valid(tensor);
}

/* An input after the first may be left out. */
static inline bool tgi_is_input_of(const tg_layer *layer, tg_tensor tensor, size_t index) {
    return tgi_is_live_in(layer, tensor) || (index > 0 && !tgi_is_given(tensor));
}

/* tg_forward_with() for a live input and a known activation. */
tg_tensor tgi_run_layer(tg_layer *layer, tg_tensor x, tg_forward_options epilogue);

/* What a forward function has left of an epilogue, as ops of their own. */
tg_tensor tgi_apply_epilogue(const tg_layer *layer, tg_tensor y, const tg_forward_options *epilogue);

/* An f32 part of a 16-bit layer gives f32. Where such results meet others, this casts all to the layer's dtype. */
tg_tensor *tgi_in_one_dtype(const tg_layer *layer, tg_tensor *tensors, size_t count);

/* op(a, b), after tgi_in_one_dtype(). */
tg_tensor tgi_join(const tg_layer *layer, tg_tensor (*op)(tg_tensor, tg_tensor), tg_tensor a, tg_tensor b);

/* Gives the layer a random stream: a tensor "random_state", to pass as tg_dropout()'s counter with the key 0. */
void tgi_add_random_state(tg_layer *layer);

/* Advances that stream, and returns a copy of its counter from before, since backward may need it later. */
tg_tensor tgi_next_counter(const tg_layer *layer);

#endif
