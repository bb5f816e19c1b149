/* Where the installation keeps its parts. A build folder has the same layout. */
#ifndef UG_CORE_PATHS_H
#define UG_CORE_PATHS_H

#include "core/base.h"

/* New strings. */
char *ug_library_path(const char *name); /* lib/ulpgate/NAME: the worker, backends and plugins */
char *ug_suite_path(const char *name);   /* share/ulpgate/suites/NAME */

/* The paths of a folder's entries that match a shell pattern, sorted. */
ug_names ug_matching_paths(const char *folder, const char *pattern);

#endif
