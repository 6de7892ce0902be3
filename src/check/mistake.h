/* The kinds of finding, with the names that reports and suppression files use. */
#pragma once

#include <stdbool.h>

enum mistake {
    MISTAKE_DATATYPE,
    MISTAKE_BYTES,
    MISTAKE_COLLECTIVE,
    MISTAKE_MODIFIED,
    MISTAKE_OVERLAP,
    MISTAKE_BUFFERING,
    MISTAKE_CONFLICT,
    MISTAKE_THREAD,
    MISTAKE_REQUEST,
    MISTAKE_DOUBTFUL_REQUEST,
    MISTAKE_UNRECEIVED,
    MISTAKE_INCOMPLETE,
    MISTAKE_LEAK,
    MISTAKE_RACE,
    MISTAKE_TOLERATED,
    MISTAKE_LIMIT,
    MISTAKE_COUNT,
};

static const struct mistake_row {
    char name[18];
    bool is_error;
} MISTAKES[MISTAKE_COUNT] = {
    [MISTAKE_DATATYPE] = {"datatype", true},
    [MISTAKE_BYTES] = {"bytes", false},
    [MISTAKE_COLLECTIVE] = {"collective", true},
    [MISTAKE_MODIFIED] = {"modified", true},
    [MISTAKE_OVERLAP] = {"overlap", true},
    [MISTAKE_BUFFERING] = {"buffering", true},
    [MISTAKE_CONFLICT] = {"conflict", true},
    [MISTAKE_THREAD] = {"thread", true},
    [MISTAKE_REQUEST] = {"request", true},
    [MISTAKE_DOUBTFUL_REQUEST] = {"doubtful-request", false},
    [MISTAKE_UNRECEIVED] = {"unreceived", true},
    [MISTAKE_INCOMPLETE] = {"incomplete", true},
    [MISTAKE_LEAK] = {"leak", false},
    [MISTAKE_RACE] = {"race", false},
    [MISTAKE_TOLERATED] = {"tolerated", true},
    [MISTAKE_LIMIT] = {"limit", false},
};
