/* The user's repository, which is only ever read. Commits are full hashes, and every string given out is new. */
#ifndef UG_BISECT_GIT_H
#define UG_BISECT_GIT_H

#include "core/base.h"

/* The root of the checkout that holds the current folder. */
char *ug_git_checkout(ug_error *error);
bool ug_git_is_dirty(const char *checkout);

char *ug_git_resolve(const char *checkout, const char *name, ug_error *error);
char *ug_git_show(const char *checkout, const char *commit, const char *format); /* as in `git log --format` */
char *ug_git_merge_base(const char *checkout, const char *a, const char *b);     /* NULL if there is none */
ug_names ug_git_parents(const char *checkout, const char *commit);

/* Appends the commits from `first` to its descendant `last`, each a parent of the next. It keeps to first parents
 * wherever they lead back to `first`. */
bool ug_git_line(const char *checkout, const char *first, const char *last, ug_names *line, ug_error *error);

/* Makes `tree` a repository of its own at that commit. It borrows the checkout's objects, and unlike `git worktree` it
 * leaves no record there. */
bool ug_git_copy(const char *checkout, const char *commit, const char *tree, ug_error *error);

#endif
