#include "common/operands.h"

enum { FEW_LINES = 16 };

void put_term(operand x, int64_t line, int64_t term, double value)
{
    ug_put(x.in, x.tensor, x.by_columns ? term : line, x.by_columns ? line : term, value);
}

static double get_term(operand x, int64_t line, int64_t term)
{
    return ug_get(x.in, x.tensor, x.by_columns ? term : line, x.by_columns ? line : term);
}

void fill_selector(operand x)
{
    ug_fill_constant(x.in, x.tensor, 0);
    for (int64_t line = 0; line < x.lines; line++)
        put_term(x, line, line % x.terms, 1);
}

void fill_sparse(operand x, int count, double value)
{
    ug_fill_constant(x.in, x.tensor, 0);
    for (int64_t turn = 0; turn < x.lines * count; turn++) {
        const int64_t line = turn / count, term = ug_edge(x.in, x.terms, turn);
        put_term(x, line, term, get_term(x, line, term) + value);
    }
}

static bool is_at_edge(int64_t line, int64_t lines)
{
    int64_t tile = 1;
    while (tile * FEW_LINES < 2 * lines)
        tile *= 2;
    return line == lines - 1 || line % tile == 0 || line % tile == tile - 1;
}

void keep_few_lines(operand x)
{
    for (int64_t line = 0; line < x.lines; line++) {
        if (is_at_edge(line, x.lines))
            continue;
        for (int64_t term = 0; term < x.terms; term++)
            put_term(x, line, term, 0);
    }
}

void fill_cancelling_data(operand x)
{
    ug_fill_integers(x.in, x.tensor, -1, 1);
    for (int64_t line = 0; line < x.lines; line++) {
        put_term(x, line, 0, 32);
        put_term(x, line, x.terms - 1, 32);
    }
}

void fill_cancelling_weight(operand w)
{
    double unit = 1;
    while (unit * unit * (double)w.terms > 4)
        unit /= 2;
    ug_fill_integers(w.in, w.tensor, -1, 1);
    ug_fill_scaled(w.in, w.tensor, w.tensor, unit);
    for (int64_t line = 0; line < w.lines; line++) {
        const double large = line % 3 ? 16 : -32;
        put_term(w, line, 0, large);
        put_term(w, line, w.terms - 1, -large);
    }
}

const char *cancelling_unfit(int64_t terms)
{
    return terms >= 3 ? NULL : "it needs a hidden size of at least 3";
}
