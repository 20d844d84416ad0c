/*
 * The frame of a function that is made of ops. It frees the intermediates, and gives the function's own name to an
 * error of any op inside, so the function need check only what none of those would.
 */
#ifndef TGI_OPS_COMPOSITE_COMPOSITE_H
#define TGI_OPS_COMPOSITE_COMPOSITE_H

#include "runtime/client/status.h"
#include "runtime/client/tensors.h"
#include <tapegrad/core.h>

typedef struct tgi_composite {
    tg_context *context;
    const char *name;
    bool had_error;
    tg_scope scope;
} tgi_composite;

tgi_composite tgi_composite_begin(tg_context *context, const char *name);

/* The same in x's context. If x has none, it is refused in `others`, the context of the other operands. */
tgi_composite tgi_composite_begin_on(tg_tensor x, tg_context *others, const char *name);

/* Returns the result, which is now the caller's, or poison. */
tg_tensor tgi_composite_end(const tgi_composite *call, tg_tensor result);

/* Ends a function that has computed in the working type of x. */
tg_tensor tgi_composite_end_like(const tgi_composite *call, tg_tensor result, tg_tensor x);

/* The first context among some tensors, which may be absent. */
tg_context *tgi_first_context(const tg_tensor *tensors, size_t count);

/* x if it is live in the call's context, or else poison with an error raised. So no op runs in another context. */
tg_tensor tgi_live_operand(const tgi_composite *call, tg_tensor x, const char *name);

/* The same check for each of a list, whose entries a message calls `name`. It is false if any error is pending. */
bool tgi_are_live(const tgi_composite *call, const tg_tensor *tensors, size_t count, const char *name);

/* Raises an error if x is i64. It is false if any error is pending. */
bool tgi_expect_floating(const tgi_composite *call, tg_tensor x, const char *name);

/* Raises an error unless the value is finite, and at least `least`. */
void tgi_expect_number(const tgi_composite *call, double value, const char *name, double least);

/* x in f32 if it has 16 bits, so that a result is rounded once. It refuses i64. */
tg_tensor tgi_in_working_type(const tgi_composite *call, tg_tensor x);

#endif
