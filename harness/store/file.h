/* Writing that a crash or a full disk cannot leave half done. */
#ifndef UG_STORE_FILE_H
#define UG_STORE_FILE_H

#include "core/base.h"

/* Fails with "cannot VERB 'PATH': " and what errno says. */
bool ug_fail_errno(ug_error *error, const char *verb, const char *path);

/* On failure errno has the cause. */
bool ug_file_write_all(int fd, const void *bytes, size_t size);

/* Fails if `path` is taken by something that a rename must not replace, such as a folder or a device. */
bool ug_file_check_target(const char *path, ug_error *error);

/* A new string: the file that a link points to, or else the path itself. */
char *ug_file_follow(const char *path);

/* Removes what a killed ug_file_replace left. The caller must know that no other is at work on this file. */
void ug_file_remove_drafts(const char *target);

/* Gives `path`, or the file that it links to, all of the new contents or leaves it as it was. */
bool ug_file_replace(const char *path, const void *bytes, size_t size, ug_error *error);

#endif
