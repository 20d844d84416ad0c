/*
 * What the function that imports one ONNX op works with. It reads the node's inputs and attributes, emits graph nodes,
 * and sets the outputs. Errors stick, so it is straight-line code. An attribute that it has not asked for refuses the
 * file, and so does an output that it has not set.
 */
#ifndef TGI_ONNX_IMPORT_OP_H
#define TGI_ONNX_IMPORT_OP_H

#include "onnx/arena.h"
#include "onnx/types.h"
#include <tapegrad/core.h>
#include <tapegrad/onnx.h>

/* A graph node with its type in ONNX. Zeroed, it is absent. */
typedef struct tgi_value {
    int64_t successor; /* The node's number, plus one. */
    tgi_onnx_type type;
} tgi_value;

#define TGI_NO_VALUE ((tgi_value){0, TGI_NO_TYPE})

static inline bool tgi_has(tgi_value value) { return value.successor != 0; }

typedef struct tgi_import tgi_import;

typedef struct tgi_importer {
    const char *name;
    void (*import)(tgi_import *op);
    uint32_t least_inputs, most_inputs;
    const char *as;     /* For a function that serves several ops: the op that this one becomes. */
    const char *limits; /* For the manual: what of it is refused. */
    int oldest_opset;   /* Before it the op had other inputs or another meaning, and is refused. */
} tgi_importer;

#define TGI_ANY_COUNT UINT32_MAX

struct tgi_import {
    tg_context *context;
    tgi_arena *arena;
    const tgi_importer *importer;
    int64_t opset;                    /* 0 if the file names none. */
    size_t input_count, output_count; /* Without absent ones at the end. */
    size_t listed_output_count;       /* With them. */
    struct tgi_loader *loader;
    struct tgi_named_value **inputs, *outputs;
    const TgiOnnx__Attribute **attributes;
    const char **attribute_names;
    bool *honoured;
    size_t attribute_count;
};

/* Refuses the file. The caller adds the node's name. */
void tgi_decline(const tgi_import *op, const char *format, ...) TG_PRINTF(2, 3);

/* Inputs. An absent one gives TGI_NO_VALUE. A floating-point initializer becomes a parameter... */
tgi_value tgi_in(const tgi_import *op, size_t input);
/* ...or a constant, where the input is a setting, such as a bound or a scale... */
tgi_value tgi_setting(const tgi_import *op, size_t input);
/* ...or a buffer that this node alone writes to. Any other input gives TGI_NO_VALUE here. */
tgi_value tgi_statistic(const tgi_import *op, size_t input);

bool tgi_has_input(const tgi_import *op, size_t input);
tgi_onnx_type tgi_input_type(const tgi_import *op, size_t input);

/* Whether the file gives an input's shape, with TG_ANY_SIZE where unknown. Only that of stored elements is sure. */
bool tgi_input_shape(const tgi_import *op, size_t input, tg_dims *shape);

/* Whether the file stores an input's elements, and they are exactly one number. */
bool tgi_known_number(const tgi_import *op, size_t input, double *number);

/* Attributes, with a fallback if they are absent. */
bool tgi_has_attribute(const tgi_import *op, const char *name);
int64_t tgi_int(const tgi_import *op, const char *name, int64_t fallback);
double tgi_float(const tgi_import *op, const char *name, double fallback);
const char *tgi_string(const tgi_import *op, const char *name, const char *fallback);
tg_dims tgi_ints(const tgi_import *op, const char *name); /* Empty if it is absent. More than eight are refused. */

/* The attribute itself, or NULL if it is absent. One of another kind is refused. */
const TgiOnnx__Attribute *tgi_attribute(const tgi_import *op, const char *name, tgi_onnx_kind kind);

/* The place of a string attribute among words that end with NULL; 0 if it is absent. Any other is refused. */
int tgi_choice(const tgi_import *op, const char *name, const char *const *words);

/* Refuses a node that lacks the attribute. */
void tgi_require_attribute(const tgi_import *op, const char *name);

typedef struct tgi_emission {
    tgi_value in[8];
    tg_attribute with[16];
    tgi_onnx_type type; /* Of the result; that of the first input by default. */
    size_t outputs;
    const tgi_value *many; /* In the place of `in`. */
    size_t many_count;
} tgi_emission;

/* Adds a node: EMIT(op, "softmax", {x}, {INTEGER("axis", -1)}). An attribute without a name is left out. */
tgi_value tgi_emit(const tgi_import *op, const char *name, const tgi_emission *emission);
#define EMIT(op, name, ...) tgi_emit(op, name, &(tgi_emission){.in = __VA_ARGS__})

#define INTEGER(key, value) ((tg_attribute){.name = (key), .kind = TG_ATTRIBUTE_INTEGER, .integer = (value)})
#define REAL(key, value) ((tg_attribute){.name = (key), .kind = TG_ATTRIBUTE_REAL, .real = (value)})
#define BOOLEAN(key, value) ((tg_attribute){.name = (key), .kind = TG_ATTRIBUTE_BOOLEAN, .integer = (value) != 0})
#define LIST(key, value) ((tg_attribute){.name = (key), .kind = TG_ATTRIBUTE_LIST, .list = (value)})
#define WORD(key, value) ((tg_attribute){.name = (key), .kind = TG_ATTRIBUTE_WORD, .word = (value)})
#define FROM_NODE(key, value)                                                                                          \
    ((tg_attribute){.name = (key), .kind = TG_ATTRIBUTE_NODE, .integer = (value).successor - 1})

/* Output number `output` of the node that gave `first`. */
static inline tgi_value tgi_further(tgi_value first, size_t output, tgi_onnx_type type) {
    return tgi_has(first) ? (tgi_value){first.successor + (int64_t)output, type} : first;
}

/* Constants. The first takes a tensor of the type's dtype. */
tgi_value tgi_constant(const tgi_import *op, tg_tensor tensor, tgi_onnx_type type);
tgi_value tgi_stored_constant(const tgi_import *op, const TgiOnnx__Tensor *tensor);
tgi_value tgi_number(const tgi_import *op, double number, tgi_onnx_type type);
tgi_value tgi_integers(const tgi_import *op, const int64_t *integers, size_t count);

/* A value as another type, by the rules of ONNX's Cast. */
tgi_value tgi_as_type(const tgi_import *op, tgi_value value, tgi_onnx_type type);

/* The counter and the key of a random op. */
tgi_value tgi_random_state(const tgi_import *op);
int64_t tgi_new_key(const tgi_import *op);

/* Outputs. Setting one that the node does not name does nothing. */
bool tgi_wants_output(const tgi_import *op, size_t output);
void tgi_out(const tgi_import *op, size_t output, tgi_value value);

/* Makes the first output stand for elements that the file stores, so that later nodes know them. */
void tgi_out_stored(const tgi_import *op, const TgiOnnx__Tensor *tensor);

/* Makes the first output the first input again. */
void tgi_out_same(const tgi_import *op);

/* Each file of importers defines one list, which ends with one that has no name. */
extern const tgi_importer tgi_source_importers[], tgi_elementwise_importers[], tgi_mirrored_importers[],
    tgi_network_importers[], tgi_sequence_importers[];

/* NULL for an op that the library lacks. */
const tgi_importer *tgi_importer_named(const char *name);

#endif
