/* cmocka, with the headers that it needs first, and two assertions that it lacks. */
#ifndef TESTS_TESTING_H
#define TESTS_TESTING_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_contains(text, part)                                                                                    \
    do {                                                                                                               \
        if (!strstr((text), (part)))                                                                                   \
            fail_msg("'%s' is not in '%s'", (part), (text));                                                           \
    } while (0)

/* NaN is near nothing. */
#define assert_near(got, wanted, distance)                                                                             \
    do {                                                                                                               \
        if (!((got) == (wanted) || fabs((double)(got) - (double)(wanted)) <= (distance)))                              \
            fail_msg("%s is %.17g, not %.17g", #got, (double)(got), (double)(wanted));                                 \
    } while (0)

#endif
