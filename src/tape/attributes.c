/* Converts between an op's attribute struct and named attributes. */
#include "tape/op.h"
#include <math.h>
#include <string.h>

/* Released programs count on a refusal of the numbers from 6 to 9. */
const char *const tgi_activations[] = {"none", "relu", "sigmoid", "tanh",  "silu",      "gelu",     "",
                                       "",     "",     "",        "relu6", "hardswish", "gelu_erf", NULL};
const char *const tgi_reductions[] = {"mean", "sum", "none", NULL};
const char *const tgi_dtypes[] = {"f32", "f64", "f16", "bf16", "i64", NULL};

int tgi_word_count(const tgi_field *field) {
    int count = 0;
    while (field->words[count])
        count++;
    return count;
}

int tgi_word_index(const tgi_field *field, const char *word) {
    for (int i = 0; field->words[i]; i++)
        if (*word && strcmp(field->words[i], word) == 0)
            return i;
    return -1;
}

int tgi_field_index(const tgi_op *op, const char *name) {
    for (int i = 0; i < TG_MAX_ATTRIBUTES && op->fields[i].name; i++)
        if (strcmp(op->fields[i].name, name) == 0)
            return i;
    return -1;
}

static size_t field_count(const tgi_op *op) {
    size_t count = 0;
    while (count < TG_MAX_ATTRIBUTES && op->fields[count].name)
        count++;
    return count;
}

/* NULL for a value that is no member of the enumeration. */
static const char *word_in(const tgi_field *field, const void *attributes) {
    int value;
    memcpy(&value, (const char *)attributes + field->offset, sizeof value);
    return value >= 0 && value < tgi_word_count(field) && *field->words[value] ? field->words[value] : NULL;
}

bool tgi_check_words(tg_context *context, const tgi_op *op, const void *attributes) {
    for (size_t i = 0; i < TG_MAX_ATTRIBUTES && op->fields[i].name; i++)
        if (op->fields[i].kind == TGI_FIELD_WORD && !word_in(&op->fields[i], attributes))
            return tgi_refuse(context, "the %s is not one of the known values", op->fields[i].name);
    return true;
}

size_t tgi_export_attributes(const tgi_op *op, const void *attributes, tg_attribute out[TG_MAX_ATTRIBUTES]) {
    size_t count = 0;
    for (const tgi_field *field = op->fields; field < op->fields + field_count(op); field++) {
        const void *value = (const char *)attributes + field->offset;
        tg_attribute attribute = {.name = field->name};
        if (field->kind == TGI_FIELD_REAL) {
            attribute.kind = TG_ATTRIBUTE_REAL;
            attribute.real = *(const double *)value;
        } else if (field->kind == TGI_FIELD_INTEGER) {
            attribute.integer = *(const int64_t *)value;
        } else if (field->kind == TGI_FIELD_BOOLEAN) {
            attribute.kind = TG_ATTRIBUTE_BOOLEAN;
            attribute.integer = *(const bool *)value;
        } else if (field->kind == TGI_FIELD_LIST) {
            attribute.kind = TG_ATTRIBUTE_LIST;
            attribute.list = *(const tg_dims *)value;
            if (attribute.list.count == 0 && !isnan(field->fallback))
                continue;
        } else {
            attribute.kind = TG_ATTRIBUTE_WORD;
            attribute.word = word_in(field, attributes) ? word_in(field, attributes) : "invalid";
        }
        out[count++] = attribute;
    }
    return count;
}

static bool import_word(tg_context *context, const tgi_field *field, const char *word, void *value) {
    int index = tgi_word_index(field, word);
    memcpy(value, &index, sizeof index);
    return index >= 0 || tgi_refuse(context, "unknown %s \"%.100s\"", field->name, word);
}

static bool import_field(tg_context *context, const tgi_field *field, const tg_attribute *given, void *value) {
    static const char *const expected[] = {"a number", "a whole number", "true or false", "a list of whole numbers",
                                           "a word"};
    tg_attribute_kind kind = given->kind;
    if (field->kind == TGI_FIELD_REAL && (kind == TG_ATTRIBUTE_REAL || kind == TG_ATTRIBUTE_INTEGER))
        *(double *)value = kind == TG_ATTRIBUTE_REAL ? given->real : (double)given->integer;
    else if (field->kind == TGI_FIELD_INTEGER && kind == TG_ATTRIBUTE_INTEGER)
        *(int64_t *)value = given->integer;
    else if (field->kind == TGI_FIELD_BOOLEAN && kind == TG_ATTRIBUTE_BOOLEAN)
        *(bool *)value = given->integer != 0;
    else if (field->kind == TGI_FIELD_LIST && kind == TG_ATTRIBUTE_LIST)
        *(tg_dims *)value = given->list;
    else if (field->kind == TGI_FIELD_WORD && kind == TG_ATTRIBUTE_WORD && given->word)
        return import_word(context, field, given->word, value);
    else
        return tgi_refuse(context, "attribute \"%s\" must be %s", field->name, expected[field->kind]);
    return true;
}

static bool import_default(tg_context *context, const tgi_field *field, void *value) {
    if (isnan(field->fallback))
        return tgi_refuse(context, "attribute \"%s\" is required", field->name);
    if (field->kind == TGI_FIELD_REAL)
        *(double *)value = field->fallback;
    else if (field->kind == TGI_FIELD_INTEGER)
        *(int64_t *)value = (int64_t)field->fallback;
    else if (field->kind == TGI_FIELD_BOOLEAN)
        *(bool *)value = field->fallback != 0;
    return true;
}

bool tgi_import_attributes(tg_context *context, const tgi_op *op, const tg_attribute *given, size_t count,
                           void *attributes) {
    if (count && !given)
        return tgi_refuse(context, "the attributes are NULL");
    memset(attributes, 0, op->attributes_size);
    size_t fields = field_count(op);
    bool seen[TG_MAX_ATTRIBUTES] = {0};
    for (size_t i = 0; i < count; i++) {
        const char *name = given[i].name ? given[i].name : "";
        int at = tgi_field_index(op, name);
        if (at < 0 || seen[at])
            return tgi_refuse(context, "%s attribute \"%.100s\"", at < 0 ? "unknown" : "repeated", name);
        seen[at] = true;
        if (!import_field(context, &op->fields[at], &given[i], (char *)attributes + op->fields[at].offset))
            return false;
    }
    for (size_t at = 0; at < fields; at++)
        if (!seen[at] && !import_default(context, &op->fields[at], (char *)attributes + op->fields[at].offset))
            return false;
    return true;
}
