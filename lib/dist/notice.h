/* Some launchers can pass a few words from rank 0 to the other ranks: enough to say where to meet.
 * In both functions rank 0 gives the notice, which has no spaces, and the others receive it. */
#ifndef FT_DIST_NOTICE_H
#define FT_DIST_NOTICE_H

#include "dist/deadline.h"
#include "dist/placement.h"

enum { FT_NOTICE_BYTES = FT_HOST_BYTES + 64 };

ft_status ft_pass_notice_by_torch_store(const ft_placement *placement, char notice[FT_NOTICE_BYTES],
                                        ft_deadline *deadline, ft_error *error);

ft_status ft_pass_notice_by_pmi(const ft_placement *placement, char notice[FT_NOTICE_BYTES],
                                ft_deadline *deadline, ft_error *error);

#endif
