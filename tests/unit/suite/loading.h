/* Loads suites of the toy ops from text. Their kernels are toy/fast, toy/slow and cube/fast. */
#ifndef TESTS_SUITE_LOADING_H
#define TESTS_SUITE_LOADING_H

#include "sample_files.h"

#include "suite/suite.h"

#define ANY_SWEEP "sweep { op = 'cube', rows = 1, cols = 1 }\n"

/* The suite is in a folder of its own, so that a path taken from the working folder would be wrong. */
#define SUITE_FOLDER "suites/"

/* The group's setup. */
int enter_suite_folder(void **state);

/* These save the text as s.lua. A suite lasts until the next is loaded. */
const ug_suite *load(const char *text);
void assert_ids(const char *text, const char *ids); /* with spaces between them */
void assert_refused(const char *text, const char *message);

/* Lua assertions, which need no sweep of their own. */
void assert_lua(const char *text);

const char *refusal_of_file(const char *path, const char *models_path);

/* Pairs of a suite and its message. */
#define assert_all_refused(samples)                                                                                    \
    for (int i = 0; i < UG_COUNT(samples); i++)                                                                        \
    assert_refused((samples)[i][0], (samples)[i][1])

#endif
