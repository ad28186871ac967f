/* Some launchers can pass a few words from rank 0 to the other ranks: enough to say where to meet.
 * In passing it, rank 0 gives the notice, which has no spaces, and the others receive it. */
#ifndef FT_DIST_NOTICE_H
#define FT_DIST_NOTICE_H

#include "dist/sockets.h"

enum { FT_NOTICE_BYTES = FT_HOST_BYTES + 64 };

void ft_notice_write(const ft_endpoint *endpoint, char notice[FT_NOTICE_BYTES]);
ft_status ft_notice_read(const char *notice, ft_endpoint *endpoint, ft_error *error);

ft_status ft_pass_notice_by_torch_store(const ft_placement *placement, char notice[FT_NOTICE_BYTES],
                                        ft_deadline *deadline, ft_error *error);
/* The same, once connected to the store. */
ft_status ft_pass_notice_over_store(int connection, const ft_placement *placement,
                                    char notice[FT_NOTICE_BYTES], ft_deadline *deadline,
                                    ft_error *error);

ft_status ft_pass_notice_by_pmi(const ft_placement *placement, char notice[FT_NOTICE_BYTES],
                                ft_deadline *deadline, ft_error *error);

#endif
