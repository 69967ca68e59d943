/*
 * A recurrent network as a stream: reset a state, then process block after block.
 *
 *     static float state[@PREFIX@_STATE_SIZE];
 *     static unsigned char workspace[@PREFIX@_WORKSPACE_BYTES];
 *
 *     @prefix@_reset(state, @PREFIX@_STATE_SIZE);
 *     @prefix@_process(state, @PREFIX@_STATE_SIZE, input, output, frames, workspace, sizeof workspace);
 *
 * No function allocates, locks or calls the system, so all can run on a real-time thread. Any number
 * of threads may call them at once, each with its own state and workspace.
 */
#ifndef RECURRA_@PREFIX@_H
#define RECURRA_@PREFIX@_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The floats in one frame of the input, in one frame of the output, and in a state. */
#define @PREFIX@_INPUT_SIZE @input_size@
#define @PREFIX@_OUTPUT_SIZE @output_size@
#define @PREFIX@_STATE_SIZE @state_size@
/* Enough for a block of any length. */
#define @PREFIX@_WORKSPACE_BYTES @workspace_bytes@

/* After any result but the first, nothing has been written. */
enum @prefix@_status {
    @PREFIX@_OK = @OK@,
    @PREFIX@_INVALID_ARGUMENT = @INVALID_ARGUMENT@, /* a NULL, or more frames than memory can hold */
    @PREFIX@_STATE_TOO_SMALL = @STATE_TOO_SMALL@,
    @PREFIX@_WORKSPACE_TOO_SMALL = @WORKSPACE_TOO_SMALL@,
    @PREFIX@_OVERLAP = @OVERLAP@ /* the output overlaps the input, other than as allowed below */
};

/* Forget everything: set the state, which has room for `state_size` floats, to zeros. */
int @prefix@_reset(float *state, size_t state_size);

/*
 * Run `frames` steps, and leave the state as it is after the last.
 *
 * state      All that a stream remembers. Copy it to save, restore or fork the stream.
 * input      `frames` times @PREFIX@_INPUT_SIZE floats, frame after frame.
 * output     Room for `frames` times @PREFIX@_OUTPUT_SIZE floats. It may be `input` itself, unless its
 *            frames are the larger.
 * frames     Any number. With 0, `input` and `output` may be NULL. The output is the same to the bit
 *            however a signal is cut into blocks.
 * workspace  Bytes at any address, which overlap none of the above. They hold nothing between
 *            calls, so all the streams of one thread can share them.
 *
 * A NaN or an infinity in the input is no error. As in PyTorch, a NaN stays in the state until the
 * next reset. On x86-64 and 64-bit Arm, denormal numbers count as zero, so that silence is no slower.
 * The thread's floating-point mode is left as it was.
 */
int @prefix@_process(float *state, size_t state_size, const float *input, float *output,
    size_t frames, void *workspace, size_t workspace_bytes);

/* The four sizes above, for a program that loads the library without this header. */
size_t @prefix@_input_size(void);
size_t @prefix@_output_size(void);
size_t @prefix@_state_size(void);
size_t @prefix@_workspace_bytes(void);

/* A JSON object that describes this export, such as the version of Recurra that made it. */
const char *@prefix@_about(void);

#ifdef __cplusplus
}
#endif

#endif
