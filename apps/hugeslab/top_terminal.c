/* SPDX-License-Identifier: BSD-3-Clause */
/* `hugeslab top` on a terminal: redraws, reads keys, and leaves the terminal as it found it. */
#include <err.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "top.h"

#define MOST_ROWS 10

/* The screen stays when the program ends, and so do the messages of an exit. */
#define HOME_WITHOUT_WRAP "\033[H\033[?7l"
#define CLEAR_LINE "\033[K"
#define CLEAR_REST_AND_WRAP "\033[J\033[?7h"

static struct termios modes;
static bool has_keyboard;
static volatile sig_atomic_t ending;

static void restore_keyboard(void)
{
    if (has_keyboard)
        tcsetattr(STDIN_FILENO, TCSANOW, &modes);
}

static void take_keyboard(void)
{
    struct termios single_keys = modes;

    single_keys.c_lflag &= ~(ICANON | ECHO);
    single_keys.c_cc[VMIN] = 1;
    if (has_keyboard)
        tcsetattr(STDIN_FILENO, TCSANOW, &single_keys);
}

/* Any of these also ends the wait for a key, and so redraws. */
static void on_signal(int number)
{
    if (number == SIGCONT)
        take_keyboard();
    else if (number != SIGWINCH)
        ending = true;
}

static size_t count_lines(const char *text)
{
    size_t count = 0;

    for (; *text != '\0'; text++)
        count += *text == '\n';
    return count;
}

/* With tables as long as `height` allows. For free(). */
static char *compose(const json_t *view, const json_t *earlier, size_t height)
{
    for (size_t rows = MOST_ROWS;; rows--) {
        char *text;
        size_t size;
        FILE *stream = open_memstream(&text, &size);

        if (stream == NULL)
            err(EXIT_FAILURE, "cannot draw");
        top_print_screen(view, earlier, rows, stream);
        if (fclose(stream) != 0)
            err(EXIT_FAILURE, "cannot draw");
        if (rows == 1 || count_lines(text) <= height)
            return text;
        free(text);
    }
}

static void draw(const json_t *view, const json_t *earlier, const char *notice)
{
    struct winsize window = {0};

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);

    /* The notice, a blank line before it and the cursor take three. */
    size_t height = window.ws_row > 3 ? window.ws_row - 3 : 21;
    char *text = compose(view, earlier, height), *rest = text;

    fputs(HOME_WITHOUT_WRAP, stdout);
    for (size_t lines = min_size(count_lines(text), height); lines > 0; lines--)
        printf(CLEAR_LINE "%s\n", strsep(&rest, "\n"));
    printf(CLEAR_LINE "\n" CLEAR_LINE "%s\n" CLEAR_REST_AND_WRAP,
           notice != NULL ? notice : "q quits, p switches the profiler, r restarts the rates");
    fflush(stdout);
    free(text);
}

/* 0 if none comes in time. */
static char await_key(double seconds)
{
    struct pollfd keyboard = {.fd = has_keyboard ? STDIN_FILENO : -1, .events = POLLIN};
    char key = 0;

    if (!ending && poll(&keyboard, 1, (int)(seconds * 1000)) > 0 &&
        read(STDIN_FILENO, &key, 1) != 1)
        ending = true;
    return key;
}

/* The first heap's state decides for all. Returns NULL or a refusal. */
static char *switch_profilers(const struct target *program, const json_t *view)
{
    const json_t *first = json_array_get(json_object_get(view, "heaps"), 0), *heap;
    bool is_on = member_number(profiler_of(first), "interval") != 0;
    char *refusal = NULL;

    FOR_EACH_IN(heap, view, "heaps")
    {
        if (refusal == NULL)
            refusal = top_set_profiler(program, member_text(heap, "name"), is_on ? "off" : "on");
    }
    return refusal;
}

/* Rates are since the start, since a slow leak is lost in the noise of one second. */
void top_watch(const struct target *program, const char *only, double seconds)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH, SIGCONT};
    json_t *earlier = NULL;
    char *notice = NULL;

    has_keyboard = tcgetattr(STDIN_FILENO, &modes) == 0;
    atexit(restore_keyboard);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART},
                  NULL);
    take_keyboard();
    while (!ending) {
        json_t *view = top_fetch_view(program, only);

        if (earlier == NULL)
            earlier = json_incref(view);
        draw(view, earlier, notice);

        char key = await_key(seconds);

        if (key == 'q')
            ending = true;
        if (key == 'p' || key == 'r') {
            free(notice);
            notice = key == 'p' ? switch_profilers(program, view) : NULL;
            json_decref(earlier);
            earlier = NULL;
        }
        json_decref(view);
    }
    json_decref(earlier);
    free(notice);
}
