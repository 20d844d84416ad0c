/* The calls of op_case_list.h as a table. */
#ifndef TESTS_CORE_OP_CASES_H
#define TESTS_CORE_OP_CASES_H

#include "support/support.h"

#define MOST_INPUTS 6

typedef enum input_kind { NO_INPUT, REAL_INPUT, POSITIVE_INPUT, FRACTION_INPUT, INDEX_INPUT } input_kind;

typedef struct case_input {
    input_kind kind; /* real and positive inputs require a gradient */
    int limit;       /* of an index */
    tg_dims shape;
} case_input;

typedef struct op_case {
    const char *name;
    tg_function call;
    bool has_gradient;
    case_input inputs[MOST_INPUTS];
} op_case;

extern const op_case op_cases[];
extern const size_t op_case_count;

/* Makes the case's inputs, the same each time, and returns their number. Except in f64, bf16 holds them exactly. */
size_t make_inputs(tg_context *ctx, const op_case *which, tg_dtype dtype, tg_tensor inputs[MOST_INPUTS]);

#endif
