// A Linux program for aarch64 that links an export and no C library, so qemu-user can run it alone.
//
// It reads requests: the number of asked names as a byte, each name with a NUL, the text's length
// in four bytes, and the text. For each it prints the answer, or the status, on one line.
#include "bot.h"

static char input[1 << 24], workspace[BOT_WORKSPACE_SIZE(8192)], json[BOT_JSON_SIZE(8192)];

enum { READ = 63, WRITE = 64, EXIT = 93 };

static long system_call(long number, long first, const void *second, long third) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = first;
    register long x1 __asm__("x1") = (long)second, x2 __asm__("x2") = third;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    return x0;
}

void _start(void) {
    char *next = input, *end = input;
    for (long got; (got = system_call(READ, 0, end, input + sizeof input - end)) > 0;) end += got;
    while (next < end) {
        const char *asked[256];
        size_t count = (unsigned char)*next++, bytes = 0, length;
        for (size_t n = 0; n < count; n++)
            for (asked[n] = next; *next++;) {}
        for (int n = 0; n < 4; n++) bytes = bytes << 8 | (unsigned char)*next++;
        int status = bot_predict(next, bytes, asked, count, workspace, sizeof workspace, json,
                                 sizeof json, &length);
        if (status != BOT_OK) json[0] = '0' + status, length = 1;
        json[length] = '\n';
        system_call(WRITE, 1, json, length + 1);
        next += bytes;
    }
    system_call(EXIT, 0, 0, 0);
}
