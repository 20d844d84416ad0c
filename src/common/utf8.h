/* Walks text that may not be UTF-8, such as a file's name, for the writers that must escape it. */
#ifndef TGI_COMMON_UTF8_H
#define TGI_COMMON_UTF8_H

#include <stddef.h>
#include <stdint.h>

/* The bytes in the character at `text`, or 0 if no valid one starts there. */
static inline size_t tgi_utf8_length(const char *text) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xC0 || bytes[0] >= 0xF8)
        return 0;
    size_t length = 2 + (size_t)(bytes[0] >= 0xE0) + (size_t)(bytes[0] >= 0xF0);
    uint32_t code = bytes[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3FU);
    }
    return code < least[length] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF) ? 0 : length;
}

/* The bytes in the first `count` characters, or in all if there are fewer. A stray byte counts as a character. */
static inline size_t tgi_utf8_prefix(const char *text, size_t count) {
    size_t bytes = 0;
    for (; count > 0 && text[bytes]; count--)
        bytes += tgi_utf8_length(text + bytes) ? tgi_utf8_length(text + bytes) : 1;
    return bytes;
}

static inline size_t tgi_utf8_count(const char *text) {
    size_t count = 0;
    for (; *text; count++)
        text += tgi_utf8_prefix(text, 1);
    return count;
}

#endif
