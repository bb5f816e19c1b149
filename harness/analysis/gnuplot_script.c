/* A plot as gnuplot's commands. Ranges and ticks are chosen here, so that they have units and no data can upset them.
 */
#include "analysis/figures.h"
#include "analysis/gnuplot.h"

#include <math.h>

enum { WIDTH = 640, HEIGHT = 380, LEGEND_ROW = 18, CHARACTER = 7 }; /* pixels */
enum { MOST_TICKS = 7, LONGEST_TITLE = 72, LONGEST_SUBTITLE = 92, LONGEST_NAME = 40 };

#define INK "'#768390'" /* a contrast of about 4 with both white and black */
#define FAINT_INK "'#c8768390'"

static const char *colour_of(const ug_series *series)
{
    static const char *const colours[] = {"#3987e5", "#e8792b", "#2aa876", "#d9536f", "#9575e0",
                                          "#c29b0c", "#22a7c2", "#d162c4", "#7f9f35", "#a9795b"};
    return series->colour < 0 ? "#768390" : colours[series->colour % UG_COUNT(colours)];
}

static bool is_log(const ug_plot_axis *axis)
{
    return axis->scale == UG_LOG10 || axis->scale == UG_LOG2;
}

static bool fits(const ug_plot_axis *axis, double value)
{
    return fabs(value) < 1e100 && (!is_log(axis) || value > 1e-100);
}

static bool is_drawn(const ug_plot *plot, const ug_series *series, const ug_plot_point *p)
{
    return fits(&plot->x, p->x) &&
           (series->mark == UG_BAND ? fits(&plot->y, p->low) && fits(&plot->y, p->high) : fits(&plot->y, p->y));
}

typedef struct range {
    double low, high;
} range;

static void include(range *r, double low, double high)
{
    *r = (range){fmin(r->low, low), fmax(r->high, high)};
}

static void find_extents(const ug_plot *plot, range *x, range *y)
{
    *x = *y = (range){NAN, NAN};
    for (const ug_series *s = plot->series; s < plot->series + plot->num_series; s++) {
        const double across = s->mark == UG_COLUMNS ? s->thickness / 2 : 0;
        const double up = s->mark == UG_BARS ? s->thickness / 2 : 0;
        for (const ug_plot_point *p = s->points; p < s->points + s->num_points; p++) {
            if (!is_drawn(plot, s, p))
                continue;
            include(x, p->x - across, p->x + across);
            include(y, s->mark == UG_BAND ? p->low : p->y - up, s->mark == UG_BAND ? p->high : p->y + up);
        }
    }
}

/* With a margin around the data, and `after` more at the high end: both as shares of its extent. */
static range range_of(const ug_plot_axis *axis, range r, double margin, double after)
{
    for (int64_t i = 0; i < axis->num_ticks; i++)
        include(&r, axis->ticks[i].at, axis->ticks[i].at);
    if (isnan(r.low))
        r = (range){1, 1};
    if (is_log(axis)) {
        const double ratio = r.high / r.low, factor = fmax(pow(ratio, margin), sqrt(4 / ratio));
        return (range){r.low / factor, r.high * factor * pow(ratio, after)};
    }
    if (axis->scale == UG_FROM_ZERO)
        include(&r, 0, 0);
    const double extent = r.high - r.low > 1e-9 * fabs(r.high) ? r.high - r.low : fmax(fabs(r.high), 1);
    return (range){axis->scale == UG_FROM_ZERO && r.low == 0 ? 0 : r.low - margin * extent,
                   r.high + (margin + after) * extent};
}

/* "2.00 ms" becomes "2 ms". */
static void drop_trailing_zeros(char *text)
{
    char *point = strchr(text, '.'), *end = point ? point + 1 + strspn(point + 1, "0123456789") : text, *kept = end;
    while (point && kept > point && (kept[-1] == '0' || kept[-1] == '.'))
        kept--;
    memmove(kept, end, strlen(end) + 1);
}

static void add_round_tick(ug_plot_axis *axis, range r, double at)
{
    if (at < r.low || at > r.high)
        return;
    ug_label label;
    snprintf(label.text, sizeof label.text, "%.10g", at);
    if (axis->show && at != 0)
        label = axis->show(at);
    drop_trailing_zeros(label.text);
    ug_axis_tick(axis, at, label.text);
}

static void choose_log_ticks(ug_plot_axis *axis, range r)
{
    const double base = axis->scale == UG_LOG2 ? 2 : 10;
    const double first = log(r.low) / log(base), last = log(r.high) / log(base);
    const int step = (int)ceil((last - first) / MOST_TICKS);
    for (int power = (int)floor(first / step) * step; power <= last; power += step) {
        add_round_tick(axis, r, pow(base, power));
        if (base == 10 && last - first < 2.5) {
            add_round_tick(axis, r, 2 * pow(base, power));
            add_round_tick(axis, r, 5 * pow(base, power));
        }
    }
}

static void choose_linear_ticks(ug_plot_axis *axis, range r)
{
    const double least = (r.high - r.low) / MOST_TICKS, unit = pow(10, floor(log10(least)));
    const double step = unit * (least <= unit ? 1 : least <= 2 * unit ? 2 : least <= 5 * unit ? 5 : 10);
    for (int i = 0; i <= MOST_TICKS; i++)
        add_round_tick(axis, r, (ceil(r.low / step) + i) * step);
}

static void print_axis(ug_script *script, char name, const ug_plot_axis *axis, range r)
{
    ug_plot chosen = {.x = {.scale = axis->scale, .show = axis->show}};
    if (axis->num_ticks == 0)
        (is_log(axis) ? choose_log_ticks : choose_linear_ticks)(&chosen.x, r);
    const ug_plot_axis *ticked = axis->num_ticks > 0 ? axis : &chosen.x;
    const double lift = name == 'x' ? 0.25 : 0; /* in lines: gnuplot sets these far below the axis */
    if (is_log(axis))
        fprintf(script->out, "set logscale %c\n", name);
    if (axis->num_ticks == 0 || axis->grid)
        fprintf(script->out, "set grid %ctics back lt 1 lc rgb " FAINT_INK "\n", name);
    fprintf(script->out, "set %crange [%.17e:%.17e]\n", name, r.low, r.high);
    fprintf(script->out, "set %clabel %s offset 0, %g tc rgb " INK "\n", name,
            ug_script_text(script, axis->title, LONGEST_TITLE).text, 2.5 * lift);
    fprintf(script->out, "set %ctics nomirror scale 0 offset 0, %g tc rgb " INK " (", name, lift);
    for (int64_t i = 0; i < ticked->num_ticks; i++)
        fprintf(script->out, "%s%s %.17e", i ? ", " : "",
                ug_script_text(script, ticked->ticks[i].text, LONGEST_NAME).text, ticked->ticks[i].at);
    fputs(")\n", script->out);
    ug_plot_free(&chosen);
}

static void print_notes(ug_script *script, const ug_plot *plot)
{
    for (const ug_series *s = plot->series; s < plot->series + plot->num_series; s++)
        for (const ug_plot_point *p = s->points; p < s->points + s->num_points; p++)
            if (p->note && is_drawn(plot, s, p))
                fprintf(script->out, "set label %s at %.17e, %.17e offset 0.6, 0 front font ',11' tc rgb " INK "\n",
                        ug_script_text(script, p->note, LONGEST_NAME).text, p->x, p->y);
}

/* The share of the plot's width that its longest note needs. */
static double room_for_notes(const ug_plot *plot)
{
    int64_t longest = 0;
    for (const ug_series *s = plot->series; s < plot->series + plot->num_series; s++)
        for (const ug_plot_point *p = s->points; p < s->points + s->num_points; p++)
            longest = UG_MAX(longest, UG_MIN(ug_count_characters(ug_or_empty(p->note)), LONGEST_NAME));
    return (double)(longest * CHARACTER) / (0.7 * WIDTH);
}

static void print_style(ug_script *script, const ug_series *series)
{
    static const char *const styles[] = {[UG_LINE] = "lines lw 1.8",
                                         [UG_DOTTED_LINE] = "linespoints lw 1.6 ps 0.9",
                                         [UG_DOTS] = "points lw 1.6 ps 0.9",
                                         [UG_GUIDE] = "lines lw 1.2 dt (6, 5)",
                                         [UG_BAND] = "filledcurves fs transparent solid 0.2 noborder",
                                         [UG_COLUMNS] = "boxxyerror fs solid noborder",
                                         [UG_BARS] = "boxxyerror fs solid noborder"};
    static const int dots[] = {7, 4, 8, 12, 10, 6}; /* hollow, but for the first, so that equal points show */
    fprintf(script->out, "'-' %s with %s lc rgb '%s'", series->mark == UG_BAND ? "using 1:2:3" : "",
            styles[series->mark], colour_of(series));
    if (series->mark == UG_DOTTED_LINE || series->mark == UG_DOTS)
        fprintf(script->out, " pt %d", dots[UG_MAX(series->colour, 0) % UG_COUNT(dots)]);
    fprintf(script->out, " title %s, ", ug_script_text(script, series->name, LONGEST_NAME).text);
}

static void print_point(FILE *out, const ug_series *series, const ug_plot_point *p, range x, range y)
{
    const double half = series->thickness / 2;
    if (series->mark == UG_BAND)
        fprintf(out, "%.9g %.9g %.9g\n", p->x, p->low, p->high);
    else if (series->mark == UG_COLUMNS)
        fprintf(out, "%.9g %.9g %.9g %.9g %.17g %.9g\n", p->x, p->y, p->x - half, p->x + half, y.low, p->y);
    else if (series->mark == UG_BARS)
        fprintf(out, "%.9g %.9g %.17g %.9g %.9g %.9g\n", p->x, p->y, x.low, p->x, p->y - half, p->y + half);
    else
        fprintf(out, "%.9g %.9g\n", p->x, p->y);
}

static bool has_points(const ug_plot *plot, const ug_series *series)
{
    for (int64_t i = 0; i < series->num_points; i++)
        if (is_drawn(plot, series, &series->points[i]))
            return true;
    return false;
}

/* The last series is one dot that cannot be seen, since gnuplot refuses a plot with none. */
static void print_series(ug_script *script, const ug_plot *plot, range x, range y)
{
    const ug_series *end = plot->series + plot->num_series;
    fputs("plot ", script->out);
    for (const ug_series *s = plot->series; s < end; s++)
        if (has_points(plot, s))
            print_style(script, s);
    fputs("'-' with points ps 0 notitle\n", script->out);
    for (const ug_series *s = plot->series; s < end; s++) {
        for (const ug_plot_point *p = s->points; p < s->points + s->num_points; p++)
            if (is_drawn(plot, s, p))
                print_point(script->out, s, p, x, y);
        fputs(has_points(plot, s) ? "e\n" : "", script->out);
    }
    fprintf(script->out, "%.17g %.17g\ne\n", x.low, y.low);
}

/* The legend is below the plot, which keeps its size however many rows that has. */
static int legend_rows(const ug_plot *plot)
{
    int64_t entries = 0, longest = 0;
    for (const ug_series *s = plot->series; s < plot->series + plot->num_series; s++) {
        entries += s->name != NULL;
        longest = UG_MAX(longest, UG_MIN(ug_count_characters(ug_or_empty(s->name)), LONGEST_NAME));
    }
    const int64_t across = UG_MAX((WIDTH - 100) / (CHARACTER * (longest + 8)), 1);
    return (int)((entries + across - 1) / across);
}

void ug_script_plot(ug_script *script, const ug_plot *plot, int64_t number)
{
    FILE *out = script->out;
    const int rows = legend_rows(plot), height = (plot->height ? plot->height : HEIGHT) + LEGEND_ROW * rows;
    fprintf(out, "reset\nset terminal svg size %d, %d noenhanced font 'Helvetica,12' name 'plot%lld'\nset output\n",
            WIDTH, height, (long long)number);
    fprintf(out, "set border 3 lc rgb " INK "\nset tmargin 3.2\nset rmargin 4\nset bmargin %g\n", 3.4 + rows);
    fprintf(out,
            "set key at screen 0.5, 0.01 center bottom vertical maxrows %d Left reverse samplen 1.5 tc rgb " INK "\n",
            UG_MAX(rows, 1));
    fprintf(out, "set label %s at screen 0, 1 offset 1.5, -1 font 'Helvetica Bold,15' tc rgb " INK "\n",
            ug_script_text(script, plot->title, LONGEST_TITLE).text);
    fprintf(out, "set label %s at screen 0, 1 offset 1.5, -2.05 tc rgb " INK "\n",
            ug_script_text(script, plot->subtitle, LONGEST_SUBTITLE).text);
    range x, y;
    find_extents(plot, &x, &y);
    x = range_of(&plot->x, x, 0.04, room_for_notes(plot));
    y = range_of(&plot->y, y, fmin(0.05, 16.0 / height), 0);
    print_axis(script, 'x', &plot->x, x);
    print_axis(script, 'y', &plot->y, y);
    print_notes(script, plot);
    print_series(script, plot, x, y);
}
