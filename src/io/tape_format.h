/* The names in a tape file, and such a file in memory. */
#ifndef TGI_IO_TAPE_FORMAT_H
#define TGI_IO_TAPE_FORMAT_H

#include <jansson.h>
#include <stdio.h>
#include <tapegrad/tape_file.h>

#define TGI_TAPE_VERSION 1
#define TGI_COTANGENT_NAME "seed"
#define TGI_LEAF_OP 0

typedef struct tgi_tensor_name {
    char text[32];
} tgi_tensor_name;

/* Such as "value.3" or "grad.0". */
static inline tgi_tensor_name tgi_name_tensor(const char *kind, size_t node) {
    tgi_tensor_name name;
    snprintf(name.text, sizeof name.text, "%s.%zu", kind, node);
    return name;
}

typedef struct tgi_file_node {
    int op_id;
    bool requires_grad; /* Of a leaf. */
    tg_tensor leaf;
    size_t last_use; /* The last node that reads this one, or itself. */
    int64_t *inputs;
    size_t input_count;
    tg_attribute *attributes;
    size_t attribute_count;
} tgi_file_node;

struct tg_tape_file {
    tg_context *context;
    json_t *json; /* Owns the attributes' texts. */
    tgi_file_node *nodes;
    size_t length;
    int64_t *inputs;          /* Of all nodes. */
    tg_attribute *attributes; /* Of all nodes. */
    size_t most_inputs;
    size_t gradient_count; /* The leaves that require a gradient. */
    tg_tensor cotangent;
    tg_named_tensor *results; /* The root, then the gradients. */
    tgi_tensor_name *result_names;
};

#endif
