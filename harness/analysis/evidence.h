/* What caught each planted fault, and which sound kernels were rejected: by ulpgate, and by each assert_close. */
#ifndef UG_ANALYSIS_EVIDENCE_H
#define UG_ANALYSIS_EVIDENCE_H

#include "analysis/comment.h"
#include "analysis/groups.h"

/* These give nothing for results with no planted fault and no tolerance. */
void ug_md_evidence(ug_comment *comment, const ug_group *results);
void ug_html_evidence(FILE *out, const ug_group *results);

#endif
