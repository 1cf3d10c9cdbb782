// Reads a command's options from its table, and prints --help from the same table.
#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"
#include "tenstow/file.h"
#include "tenstow/units.h"

enum { MAX_OPTIONS = 32, FIRST_LONG = 256 };

static void print_option(const char *name, const char *value, const char *help) {
    char left[64];
    (void)snprintf(left, sizeof left, "%s--%s %s", strcmp(name, "output") ? "" : "-o, ", name,
                   value ? value : "");
    printf("  %-28s %s\n", left, help);
}

static void print_help(const cli_usage *usage) {
    printf("Usage: tenstow %s [OPTION]... %s\n\n%s\n\nOptions:\n", usage->name, usage->operands,
           usage->about);
    for (const cli_option *option = usage->options; option->name; option++)
        print_option(option->name, option->value, option->help);
    print_option("json", NULL, "Print one JSON object and nothing else");
    print_option("help", NULL, "Show this text");
    printf("\nExample:\n  %s\n", usage->example);
}

static bool read_integer(const char *text, int64_t min, int64_t max, int64_t *out) {
    char *end;
    errno = 0;
    *out = strtoll(text, &end, 10);
    return end != text && !*end && !errno && *out >= min && *out <= max;
}

void *cli_allocate(size_t count, size_t item_bytes) {
    static void *volatile last; // Keeps them reachable, for leak checkers.
    void **block = count < PTRDIFF_MAX ? calloc(count + sizeof last, item_bytes) : NULL;
    if (!block) exit(cli_fail("out of memory"));
    *block = last;
    last = block;
    return block + 1;
}

static void set_option(const cli_option *option, const char *text, int argc) {
    tsw_error error;
    int64_t count;
    char *end;
    cli_list *list = option->target;
    switch (option->kind) {
    case CLI_FLAG: *(bool *)option->target = true; break;
    case CLI_TEXT: *(const char **)option->target = text; break;
    case CLI_LIST:
        if (!list->items) list->items = cli_allocate((size_t)argc, sizeof *list->items);
        list->items[list->count++] = text;
        break;
    case CLI_BYTES:
        if (tsw_size_parse(text, option->target, &error))
            exit(cli_fail("--%s: %s", option->name, error.message));
        if (!*(uint64_t *)option->target) exit(cli_fail("--%s must be above zero", option->name));
        break;
    case CLI_COUNT:
        if (!read_integer(text, 1, UINT32_MAX, &count))
            exit(cli_fail("--%s: \"%s\" is not a whole number from 1 to %s", option->name, text,
                          tsw_count_label(UINT32_MAX).text));
        *(uint32_t *)option->target = (uint32_t)count;
        break;
    case CLI_NUMBER: {
        double number = strtod(text, &end);
        if (end == text || *end || !isfinite(number) || number < 0)
            exit(cli_fail("--%s: \"%s\" is not a number such as 0, 2 or 0.5", option->name, text));
        *(double *)option->target = number;
        break;
    }
    }
}

static void add_operand(const cli_usage *usage, cli_arguments *arguments, const char *operand) {
    if (arguments->file)
        exit(cli_fail("%s takes %s, but \"%s\" follows \"%s\"", usage->name, usage->operands,
                      operand, arguments->file));
    arguments->file = operand;
}

cli_arguments cli_parse(const cli_usage *usage, int argc, char **argv) {
    struct option table[MAX_OPTIONS + 3] = {{"help", no_argument, NULL, 'h'},
                                            {"json", no_argument, NULL, 'j'}};
    bool given[MAX_OPTIONS] = {false};
    int output = -1;
    for (int i = 0; i < MAX_OPTIONS && usage->options[i].name; i++) {
        const cli_option *option = &usage->options[i];
        table[i + 2] =
            (struct option){option->name, option->kind != CLI_FLAG, NULL, FIRST_LONG + i};
        if (!strcmp(option->name, "output")) output = i;
    }

    cli_arguments arguments = {0};
    const char *letters = output < 0 ? "-:h" : "-:ho:"; // "-" keeps operands in their place.
    for (int code; (code = getopt_long(argc, argv, letters, table, NULL)) != -1;) {
        if (code == 1) {
            add_operand(usage, &arguments, optarg);
        } else if (code == 'j') {
            arguments.json = true;
        } else if (code == 'h') {
            print_help(usage);
            exit(CLI_DONE);
        } else if (code == ':') {
            exit(cli_fail("%s needs a value", argv[optind - 1]));
        } else if (code == '?') {
            char letter[] = {'-', (char)optopt, '\0'};
            exit(cli_fail("%s has no option %s; see tenstow %s --help", usage->name,
                          optopt > 0 && optopt < FIRST_LONG && optopt != 'j' ? letter
                                                                             : argv[optind - 1],
                          usage->name));
        } else {
            int index = code == 'o' && output >= 0 ? output : code - FIRST_LONG;
            const cli_option *option = &usage->options[index];
            if (given[index] && option->kind != CLI_LIST && option->kind != CLI_FLAG)
                exit(cli_fail("--%s is given twice", option->name));
            given[index] = true;
            set_option(option, optarg, argc);
        }
    }
    bool takes_command = strstr(usage->operands, " -- ");
    if (takes_command) arguments.command = argv + optind;
    while (!takes_command && optind < argc) add_operand(usage, &arguments, argv[optind++]);
    if ((!arguments.file && *usage->operands != '[') || (takes_command && optind == argc))
        exit(cli_fail("%s needs %s; see tenstow %s --help", usage->name, usage->operands,
                      usage->name));
    return arguments;
}

const char *cli_split(const char *option, const char *pair, const char **out_value) {
    const char *equals = *pair ? strchr(pair + 1, '=') : NULL;
    if (!equals) exit(cli_fail("%s takes NAME=VALUE, not \"%s\"", option, pair));
    size_t length = (size_t)(equals - pair);
    *out_value = equals + 1;
    return memcpy(cli_allocate(length + 1, 1), pair, length);
}

int64_t cli_whole(const char *subject, const char *text) {
    int64_t number;
    if (!read_integer(text, 0, INT64_MAX, &number))
        exit(cli_fail("%s: \"%s\" is not a whole number of 0 or more", subject, text));
    return number;
}

void cli_protect_input(const char *input, const char *output) {
    tsw_error error;
    if (tsw_file_spare(input, output, &error)) exit(cli_report(&error));
}
