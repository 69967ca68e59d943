// recurra export booking.recurra -o libbot.a && cc -I. examples/predict.c libbot.a -o predict
// ./predict "leave Taipei on Friday", or with the slot that was asked for: ./predict Oslo origin
#include <stdio.h>
#include <string.h>
#include "bot.h"

static char workspace[BOT_WORKSPACE_SIZE(500)], json[BOT_JSON_SIZE(500)]; // For 500 bytes of text.

int main(int argc, char **argv) {
    const char *text = argc > 1 ? argv[1] : "leave Taipei on November 2nd";
    const char *const *asked = (const char *const *)argv + 2;
    int status = bot_predict(text, strlen(text), argc > 2 ? asked : NULL, argc > 2 ? argc - 2 : 0,
                             workspace, sizeof workspace, json, sizeof json, NULL);
    if (status != BOT_OK) {
        fprintf(stderr, "Error %d: see bot.h.\n", status);
        return 1;
    }
    puts(json);
    return 0;
}
