#include "analysis/junit.h"

#include "analysis/figures.h"
#include "analysis/xml.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct totals {
    long long tests, outcomes[UG_NUM_JUNIT_OUTCOMES];
    double seconds;
} totals;

typedef struct ug_junit_suite {
    char *name;
    totals totals;
    ug_names cases; /* as XML */
} ug_junit_suite;

static void print_case(FILE *out, const ug_junit_case *c)
{
    static const char *const tags[] = {
        [UG_JUNIT_FAILURE] = "failure", [UG_JUNIT_ERROR] = "error", [UG_JUNIT_SKIPPED] = "skipped"};
    const char *tag = tags[c->outcome];
    const bool bad = c->outcome == UG_JUNIT_FAILURE || c->outcome == UG_JUNIT_ERROR;
    ug_xml_print(out, "    <testcase classname=\"%a\" name=\"%a\"", c->suite, c->name);
    fprintf(out, " time=\"%.6f\">", c->seconds);
    if (bad)
        ug_xml_print(out, "<%s type=\"%a\" message=\"%a\">%s</%s>", tag, c->type, c->message, c->detail, tag);
    else if (tag)
        ug_xml_print(out, "<%s message=\"%a\"/>", tag, c->message);
    if (!bad && c->detail)
        ug_xml_print(out, "<system-out>%s</system-out>", c->detail);
    fputs("</testcase>\n", out);
}

static ug_junit_suite *suite_named(ug_junit *junit, const char *name)
{
    for (int64_t i = junit->num_suites - 1; i >= 0; i--)
        if (strcmp(junit->suites[i].name, name) == 0)
            return &junit->suites[i];
    ug_junit_suite *suite = UG_PUSH(junit->suites, junit->num_suites);
    suite->name = ug_copy(name);
    return suite;
}

void ug_junit_add(ug_junit *junit, ug_junit_case c)
{
    ug_junit_suite *suite = suite_named(junit, ug_or_empty(c.suite));
    c.seconds = isfinite(c.seconds) ? c.seconds : 0;
    suite->totals.tests++;
    suite->totals.outcomes[c.outcome]++;
    suite->totals.seconds += c.seconds;
    size_t size;
    FILE *xml = ug_open_text(UG_PUSH(suite->cases.items, suite->cases.count), &size);
    print_case(xml, &c);
    fclose(xml);
}

static void print_totals(FILE *out, const totals *t)
{
    fprintf(out, " tests=\"%lld\" failures=\"%lld\" errors=\"%lld\" skipped=\"%lld\" time=\"%.6f\">\n", t->tests,
            t->outcomes[UG_JUNIT_FAILURE], t->outcomes[UG_JUNIT_ERROR], t->outcomes[UG_JUNIT_SKIPPED], t->seconds);
}

void ug_junit_finish(ug_junit *junit, const char *name, FILE *out)
{
    totals all = {0};
    for (int64_t s = 0; s < junit->num_suites; s++) {
        const totals *t = &junit->suites[s].totals;
        all.tests += t->tests;
        all.seconds += t->seconds;
        for (int i = 0; i < UG_NUM_JUNIT_OUTCOMES; i++)
            all.outcomes[i] += t->outcomes[i];
    }
    ug_xml_print(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"%a\"", name);
    print_totals(out, &all);
    for (int64_t s = 0; s < junit->num_suites; s++) {
        ug_junit_suite *suite = &junit->suites[s];
        ug_xml_print(out, "  <testsuite name=\"%a\"", suite->name);
        print_totals(out, &suite->totals);
        for (int64_t i = 0; i < suite->cases.count; i++)
            fputs(suite->cases.items[i], out);
        fputs("  </testsuite>\n", out);
        ug_names_free(&suite->cases);
        free(suite->name);
    }
    fputs("</testsuites>\n", out);
    free(junit->suites);
    *junit = (ug_junit){0};
}
