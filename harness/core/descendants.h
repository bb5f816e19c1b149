/* Ends whatever a child left running. */
#ifndef UG_CORE_DESCENDANTS_H
#define UG_CORE_DESCENDANTS_H

/* Kills and reaps every child. The caller must be a subreaper for this to reach later generations. */
void ug_end_descendants(void);

#endif
