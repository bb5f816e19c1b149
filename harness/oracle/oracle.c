#include "oracle/oracle.h"

#include "oracle/pass.h"

#include <stdlib.h>

/* In output elements: the largest case that MPFR judges by default, and that it repeats whole to confirm a failure. */
enum { SMALL_CASE = 1 << 13, LARGEST_CONFIRMED = 1 << 20 };

/* Repeated tokens make roundings less independent, but not by this much. */
#define FAR_SPREAD 4.0

bool ug_engine_parse(const char *name, ug_engine_choice *choice, ug_error *error)
{
    const int index = ug_choose("oracle", name, "auto mpfr fast whole", error);
    if (index >= 0)
        *choice = (ug_engine_choice)index;
    return index >= 0;
}

const ug_engine *ug_engine_of(const ug_trial *trial)
{
    const bool mpfr =
        trial->engine == UG_AUTO_ENGINE ? ug_case_elements(trial->c) <= SMALL_CASE : trial->engine == UG_MPFR;
    return mpfr ? &ug_mpfr_engine : &ug_fast_engine;
}

const char *ug_trial_engine(const ug_trial *trial)
{
    return trial->engine == UG_WHOLE ? "whole" : ug_engine_of(trial)->name;
}

bool ug_spread_counts(const ug_case *c)
{
    return c->pattern && c->pattern->random;
}

bool ug_spread_undecides(const ug_case *c, const ug_score *score)
{
    return !ug_spread_counts(c) && score->swamped && score->spread_used > FAR_SPREAD;
}

static bool breaks_budget(const ug_candidate *candidate)
{
    for (int t = 0; t < UG_MAX_TENSORS; t++)
        if (candidate->scores[t].failed > 0)
            return true;
    return false;
}

/* Expected bits come from no engine, so there is nothing for MPFR to confirm. */
static bool needs_confirming(const ug_candidate *candidate)
{
    for (int t = 0; t < UG_MAX_TENSORS; t++)
        if (candidate->scores[t].failed > 0 && !candidate->scores[t].by_bits)
            return true;
    return false;
}

bool ug_candidate_fails(const ug_case *c, const ug_candidate *candidate)
{
    for (int t = 0; t < UG_MAX_TENSORS; t++)
        if ((ug_spread_counts(c) || candidate->scores[t].by_bits) && candidate->scores[t].spread_used > 1)
            return true;
    return breaks_budget(candidate);
}

/* A failure in a total depends on every row, so only a whole pass in MPFR can confirm it. */
static bool confirm(const ug_trial *trial, ug_candidate *candidate, ug_error *error)
{
    candidate->unconfirmed = ug_case_elements(trial->c) > LARGEST_CONFIRMED;
    if (candidate->unconfirmed)
        return true;
    ug_trial exact = *trial;
    exact.engine = UG_MPFR;
    ug_candidate again = *candidate;
    for (int t = 0; t < UG_MAX_TENSORS; t++)
        if (candidate->scores[t].failed == 0)
            again.outputs[t].data = NULL;
    ug_pass pass = {.trial = &exact,
                    .candidates = &again,
                    .num_candidates = 1,
                    .verdicts_only = true,
                    .stored = candidate->outputs};
    return ug_pass_run(&pass, error) &&
           (breaks_budget(&again) || ug_fail(error, "the fast engine rejects what MPFR accepts; try --oracle mpfr"));
}

bool ug_judge(const ug_trial *trial, ug_candidate *candidates, int count, ug_error *error)
{
    bool *confirmed = ug_alloc((size_t)count, sizeof *confirmed);
    ug_pass pass = {.trial = trial, .candidates = candidates, .num_candidates = count, .confirmed = confirmed};
    bool ok = ug_pass_run(&pass, error);
    for (int i = 0; ok && i < count; i++) {
        candidates[i].unconfirmed = false;
        if (ug_engine_of(trial) == &ug_fast_engine && needs_confirming(&candidates[i]) && !confirmed[i])
            ok = confirm(trial, &candidates[i], error);
    }
    free(confirmed);
    return ok;
}

static bool passes(const ug_case *c, const ug_candidate *candidate)
{
    for (int t = 0; t < UG_MAX_TENSORS; t++)
        if (candidate->scores[t].judged + candidate->scores[t].unsampled < candidate->scores[t].elements ||
            ug_spread_undecides(c, &candidate->scores[t]) || candidate->scores[t].width > UG_MOST_ALLOWED)
            return false;
    return !ug_candidate_fails(c, candidate);
}

/* Judges again those that `skip` leaves, and marks in it the ones that pass. */
static bool try_terms(const ug_trial *trial, const ug_candidate *candidates, int count, bool *skip, char **admitted,
                      ug_error *error)
{
    ug_candidate *again = ug_alloc((size_t)count, sizeof *again);
    int num_again = 0;
    for (int i = 0; i < count; i++)
        if (!skip[i])
            again[num_again++] = candidates[i];
    ug_pass pass = {.trial = trial, .candidates = again, .num_candidates = num_again, .verdicts_only = true};
    const bool ok = num_again == 0 || ug_pass_run(&pass, error);
    for (int i = 0, next = 0; ok && i < count; i++) {
        if (!skip[i] && passes(trial->c, &again[next++])) {
            ug_append(&admitted[i], " ", "%s", ug_show_terms(trial->terms).text);
            skip[i] = true;
        }
    }
    free(again);
    return ok || pass.refused;
}

/* A contract is named with `serial` only where it needs that. */
bool ug_find_admitting(const ug_trial *trial, const ug_candidate *candidates, int count, char **admitted,
                       ug_error *error)
{
    bool ok = true, any_budget = !trial->terms.contract;
    for (int i = 0; i < count; i++)
        for (int t = 0; t < UG_MAX_TENSORS; t++)
            any_budget |= candidates[i].outputs[t].data && !candidates[i].scores[t].by_bits;
    for (const ug_contract *contract = trial->c->op->contracts; ok && contract->name; contract++) {
        bool *skip = ug_alloc((size_t)count, sizeof *skip);
        for (int serial = 0; ok && serial <= any_budget; serial++) {
            ug_trial other = *trial;
            other.terms = (ug_terms){contract, serial};
            other.engine = trial->engine == UG_WHOLE ? UG_WHOLE : UG_FAST;
            const bool no_looser = contract == trial->terms.contract && serial <= trial->terms.serial;
            if (!no_looser && !ug_terms_unfit(other.terms, trial->c))
                ok = try_terms(&other, candidates, count, skip, admitted, error);
        }
        free(skip);
    }
    return ok;
}

bool ug_watch(const ug_trial *trial, const ug_candidate *candidate, ug_watcher watcher, ug_error *error)
{
    ug_candidate copy = *candidate;
    ug_pass pass = {
        .trial = trial, .candidates = &copy, .num_candidates = 1, .watcher = &watcher, .verdicts_only = true};
    return ug_pass_run(&pass, error);
}

bool ug_evaluate(const ug_trial *trial, const ug_tensor *exact, const ug_tensor *budgets, ug_error *error)
{
    ug_pass pass = {.trial = trial, .exact = exact, .budgets = budgets};
    return ug_pass_run(&pass, error);
}
