//
// A model that finds the intent and the slots of a sentence, for C99 and C++.
//
// The library needs no other, allocates nothing and keeps no state. Any number of threads may call
// it at once, each with a workspace and an output of its own.

#ifndef RECURRA_@prefix@_H
#define RECURRA_@prefix@_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

// What @prefix@_predict returns.
enum @prefix@_status {
@statuses@
};

// The longest text, in code points. Each takes up to four bytes.
#define @PREFIX@_MAX_CHARACTERS @max_characters@

// Sizes that are enough for any text of up to so many bytes. Given a constant, each is a constant,
// so that the buffers can be static arrays. They hold for the library that was exported with this
// header. Another may need more, and then gives an error.
#define @PREFIX@_WORKSPACE_SIZE(text_bytes) (@workspace_fixed@ + @workspace_per_byte@ * (size_t)(text_bytes))
#define @PREFIX@_JSON_SIZE(text_bytes) (@json_fixed@ + @json_per_byte@ * (size_t)(text_bytes))

// The workspace that is enough for any text of this many bytes, or 0 if every such text is too long.
// That is for the worst text. Less is safe: a call then gives the same answer, or an error.
size_t @prefix@_workspace_size(size_t text_bytes);

// Read one sentence, and write the object that `recurra predict --json` prints.
//
// text       UTF-8, which needs no NUL at its end.
// asked      The NUL-terminated names of the slots that the bot has just asked for. It may be NULL
//            if asked_count is 0.
// workspace  Memory for the call, with any alignment and contents. It may serve the next call too.
// json       Gets the object in UTF-8, and a NUL. Its `start` and `end` count code points, not bytes.
// json_bytes Unless NULL, gets the object's length without the NUL. It does so with
//            @PREFIX@_OUTPUT_TOO_SMALL too, so that a second call can bring enough.
//
// The buffers must not overlap. After an error, json is the empty string.
int @prefix@_predict(const char *text, size_t text_bytes,
    const char *const *asked, size_t asked_count,
    void *workspace, size_t workspace_bytes,
    char *json, size_t json_capacity, size_t *json_bytes);

// A constant JSON object with the model's `intents`, the `slots` that can be asked for, `warnings`
// of what the export leaves out, and the `version` of Recurra that made it.
const char *@prefix@_about(void);

#ifdef __cplusplus
}
#endif

#endif
