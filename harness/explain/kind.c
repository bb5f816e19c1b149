#include "explain/kind.h"

#include "core/format.h"

#include <stdio.h>
#include <stdlib.h>

/* Distinct values that make a case: when each is plainly off, and when each is off by about a rounding, so that by
 * chance it fits a guess one time in two. */
enum { ENOUGH_TELLING = 3, ENOUGH_SLIGHT = 12 };

static const ug_kind no_guess;

static int count_of(ug_variety variety)
{
    return __builtin_popcountll(variety);
}

static int64_t num_odd(const ug_evidence *e)
{
    int64_t count = 0;
    for (int i = 0; i < UG_NUM_ODDITIES; i++)
        count += e->odd[i];
    return count;
}

static ug_kind guess_odd(const ug_evidence *e)
{
    static const struct {
        const char *name, *seen, *cause;
    } oddities[] = {
        [UG_POISONED] = {"unwritten", "the poison that it held before the launch",
                         "it was never stored, or it comes from scratch or padding that was never written"},
        [UG_IS_NAN] = {"NaN", "NaN", "look for inf - inf, 0 * inf, inf / inf or a read of unwritten memory"},
        [UG_IS_INFINITE] = {"overflowed", "an infinity", "look for a narrow intermediate or a division by 0"},
        [UG_IS_FINITE] = {"NaN or infinity lost", "a number in place of a NaN or an infinity",
                          "a max, a clamp, a mask or a saturating cast can drop one"},
        [UG_IS_OTHER_ZERO] = {"sign of zero", "a zero of the wrong sign", "adding 0 or taking a maximum can change it"},
    };
    if (e->unchanged == e->wrong)
        return (ug_kind){"unwritten", ug_copy("each still holds the input whose buffer it shares: it was never stored, "
                                              "or the change was rounded away")};
    char *words = NULL;
    for (int i = 0; i < UG_NUM_ODDITIES; i++) {
        if (e->odd[i] == e->wrong)
            return (ug_kind){oddities[i].name, ug_format("each holds %s: %s", oddities[i].seen, oddities[i].cause)};
        if (e->odd[i] > 0)
            ug_append(&words, ", ", "%lld %s", (long long)e->odd[i], oddities[i].name);
    }
    if (words && num_odd(e) < e->wrong)
        ug_append(&words, ", and ", "%lld off by up to %.3g", (long long)(e->wrong - num_odd(e)), e->largest_error);
    return words ? (ug_kind){"mixed", words} : no_guess;
}

static ug_kind guess_zeros(const ug_evidence *e)
{
    if (e->zeros < e->wrong || !ug_dtype_is_float(e->dtype))
        return no_guess;
    const ug_grid own = ug_grid_of(e->dtype), half = ug_grid_of(UG_F16);
    const struct {
        double below;
        const char *what;
    } limits[] = {{own.least_normal, "the output's subnormals are lost"},
                  {half.least_normal * half.epsilon, "as if it passed through f16"},
                  {half.least_normal, "as if it passed through f16 without subnormals"}};
    /* Only the output's own limit is likely on the evidence of zeros alone. */
    for (int i = 0; i < UG_COUNT(limits) && count_of(e->variety) >= ENOUGH_TELLING; i++)
        if (e->largest_zeroed < limits[i].below && e->least_stored >= limits[i].below &&
            (i == 0 || e->least_stored < 2 * limits[i].below))
            return (ug_kind){"flushed", ug_format("every value below 2^%d is stored as 0: %s", ilogb(limits[i].below),
                                                  limits[i].what)};
    return (ug_kind){"zeroed", ug_format("each is stored as 0: look for %sa mask, or for a cancellation, an underflow "
                                         "or an overflowing divisor in a narrow format",
                                         e->poisoned ? "" : "a store that never happens, for ")};
}

static ug_kind guess_nonzeros(const ug_evidence *e)
{
    if (e->nonzeros < e->wrong || !ug_dtype_is_float(e->dtype))
        return no_guess;
    return (ug_kind){"not zero",
                     ug_copy("each should be exactly 0: look for a mask, a clamp or a weight that is not applied")};
}

static bool may_be_truncated(const ug_evidence *e)
{
    return e->truncated == e->wrong && e->neighbours_rounded_up == 0;
}

static ug_kind guess_format(const ug_evidence *e)
{
    for (int i = 0; i < UG_NUM_NARROW; i++)
        if (e->narrowed[i] == e->wrong && e->fills_narrow)
            return (ug_kind){"narrowed", ug_format("each has only the bits of %s: it passes through that format",
                                                   ug_dtype_name(ug_narrow_dtypes[i]))};
    const bool was_tested = e->rounded_up == 0 || e->neighbours >= ENOUGH_SLIGHT;
    if (!may_be_truncated(e) || !was_tested || count_of(e->variety) < ENOUGH_SLIGHT)
        return no_guess;
    return (ug_kind){"truncated", ug_format("each is rounded toward zero: the conversion to %s drops the low bits, "
                                            "where it should round to nearest even",
                                            ug_dtype_name(e->dtype))};
}

static bool is_empty(ug_range range)
{
    return range.low > range.high;
}

/* The factors that the evidence supports; empty if it is against them all, or too thin. */
static ug_range factors_of(const ug_scaling *s)
{
    if (count_of(s->telling) >= ENOUGH_TELLING)
        return s->of_wrong;
    const bool bounded = isfinite(s->of_all.low + s->of_all.high);
    return count_of(s->wrong) >= ENOUGH_SLIGHT && bounded ? s->of_all : (ug_range){1, 0};
}

/* The shortest decimal in the range. */
static ug_label show_factor(ug_range range)
{
    ug_label label;
    double shown = NAN;
    for (int digits = 1; digits <= 17 && !(shown >= range.low && shown <= range.high); digits++) {
        snprintf(label.text, sizeof label.text, "%.*g", digits, (range.low + range.high) / 2);
        shown = strtod(label.text, NULL);
    }
    return ug_show_number(shown);
}

static ug_kind scaled_by(ug_range factors, char *words)
{
    if (factors.low > 0.98 && factors.high < 1)
        ug_append(&words, "; ", "a term missing from a long sum of one sign looks alike");
    return (ug_kind){"scaled", words};
}

static ug_kind guess_lines(const ug_scaling *lines, const char *noun, const char *cause)
{
    const ug_scaling *examples[2] = {0};
    int convincing = 0;
    for (const ug_scaling *line = lines; line < lines + UG_LINES; line++) {
        if (is_empty(line->of_wrong) || (count_of(line->wrong) >= ENOUGH_SLIGHT && is_empty(factors_of(line))))
            return no_guess;
        if (!is_empty(factors_of(line)) && convincing < UG_COUNT(examples))
            examples[convincing++] = line;
    }
    if (convincing < UG_COUNT(examples))
        return no_guess;
    return scaled_by(factors_of(examples[0]),
                     ug_format("each %s has a factor of its own, such as %s in %s %lld and %s in %s %lld: look at %s",
                               noun, show_factor(factors_of(examples[0])).text, noun, (long long)examples[0]->line,
                               show_factor(factors_of(examples[1])).text, noun, (long long)examples[1]->line, cause));
}

/* Truncated values also fit a factor just below 1, and only the right elements can tell the two apart. */
static ug_kind guess_scaled(const ug_evidence *e)
{
    if (may_be_truncated(e))
        return no_guess;
    if (!is_empty(factors_of(&e->whole)))
        return scaled_by(
            factors_of(&e->whole),
            ug_format("each is %s times the exact value: look at what they share: a constant, a count, a sum",
                      show_factor(factors_of(&e->whole)).text));
    const ug_kind by_row = guess_lines(e->rows, "row", "what a row shares: a sum, a norm, an upstream gradient");
    return by_row.name ? by_row : guess_lines(e->cols, "column", "what a column shares: a weight, a scale");
}

static bool is_balanced(int64_t part, int64_t whole)
{
    return 5 * UG_MIN(part, whole - part) >= whole;
}

/* Where terms cancel, a rounding is small beside a typical element, but not beside its own. */
static ug_kind guess_noise(const ug_evidence *e)
{
    const double typical = e->num_exponents ? exp2((double)e->exponents / (double)e->num_exponents + 1) : 0;
    if (e->largest_gross_error > e->noise_limit * typical || count_of(e->variety) < ENOUGH_SLIGHT ||
        !is_balanced(e->above, e->wrong) || !is_balanced(e->outward, e->wrong))
        return no_guess;
    return (ug_kind){"too noisy", ug_copy("the errors are small and of either sign: look for a rounding too many, a "
                                          "narrow accumulator or a coarse approximation")};
}

static ug_kind admit_unclear(const ug_evidence *e)
{
    const ug_range r = e->ratios;
    char *words = ug_format("%s %.3g", e->wrong == 1 ? "it is off by" : "they are off by up to", e->largest_error);
    if (e->wrong > 2 && (e->above == 0 || e->above == e->wrong))
        ug_append(&words, ", ", "all too %s", e->above ? "high" : "low");
    else if (e->wrong > 2 && (e->outward == 0 || e->outward == e->wrong))
        ug_append(&words, ", ", "all %s zero", e->outward ? "too far from" : "too near");
    if (ug_dtype_is_float(e->dtype) && r.low == r.high && isfinite(r.low))
        ug_append(&words, "; ", "stored over exact is %.8g", r.low);
    if (e->zeros > 0 && e->zeros < e->wrong)
        ug_append(&words, "; ", "%lld of them stored as 0", (long long)e->zeros);
    if (e->nonzeros > 0 && ug_dtype_is_float(e->dtype))
        ug_append(&words, "; ", "%lld of them should be exactly 0", (long long)e->nonzeros);
    if (may_be_truncated(e) && count_of(e->variety) > ENOUGH_TELLING)
        ug_append(&words, "; ", "truncation would do this, but the evidence is too thin to tell");
    return (ug_kind){UG_UNCLEAR, words};
}

static ug_kind kind_by_spread(const ug_evidence *e)
{
    if (e->wrong >= ENOUGH_SLIGHT && !is_balanced(e->outward, e->wrong))
        return admit_unclear(e);
    return (ug_kind){"too noisy", ug_copy("it rounds more often or more coarsely than its contract says, as a narrow "
                                          "accumulator does; a few terms missing from a long sum look alike")};
}

/* Honest noise is large here, so only a gross fault can be told. */
static ug_kind kind_by_norm(const ug_evidence *e)
{
    ug_kind kind = num_odd(e) > 0 ? guess_odd(e) : e->wrong > 0 ? guess_zeros(e) : no_guess;
    if (!kind.name && count_of(e->whole.telling) >= ENOUGH_TELLING && !is_empty(e->whole.of_wrong))
        kind = guess_scaled(e);
    return kind.name ? kind : (ug_kind){UG_UNCLEAR, ug_copy("only the norm of its errors is judged")};
}

/* A byte is a code of FP8 or E8M0, or two of FP4. How far it is from the expected one says nothing of their values. */
static ug_kind kind_of_codes(const ug_evidence *e)
{
    if (e->odd[UG_POISONED] == e->wrong && (e->wrong >= ENOUGH_TELLING || e->adjacent < e->wrong))
        return guess_odd(e);
    if (e->flipped_bits == 0x80 || e->flipped_bits == 0x88)
        return (ug_kind){"sign", ug_copy("only sign bits differ: look at what becomes of -0, an underflow or a NaN")};
    if (e->zeros == e->wrong)
        return (ug_kind){"zeroed", ug_copy("each is stored as 0")};
    if (e->adjacent < e->wrong)
        return (ug_kind){UG_UNCLEAR, ug_copy("some are further off than the next code")};
    char *words = ug_copy("each is next to the expected code");
    if (e->wrong >= ENOUGH_TELLING && (e->above == 0 || e->above == e->wrong))
        ug_append(&words, ", ", "and %s it", e->above ? "above" : "below");
    ug_append(&words, ": ", "look at ties, the direction of rounding, and the order of the operations before it");
    return (ug_kind){"adjacent code", words};
}

ug_kind ug_kind_of(const ug_evidence *e, ug_failed_test test)
{
    static ug_kind (*const guesses[])(const ug_evidence *) = {guess_odd,    guess_zeros, guess_nonzeros, guess_format,
                                                              guess_scaled, guess_noise, admit_unclear};
    if (test == UG_BY_BIAS)
        return (ug_kind){"biased", ug_copy("look at how many random bits it uses, and at how they are added")};
    if (test == UG_BY_BITS && e->dtype == UG_U8)
        return kind_of_codes(e);
    if (test != UG_BY_BUDGET && test != UG_BY_BITS)
        return test == UG_BY_SPREAD ? kind_by_spread(e) : kind_by_norm(e);
    ug_kind kind = no_guess;
    for (int i = 0; !kind.name; i++)
        kind = guesses[i](e);
    return kind;
}
