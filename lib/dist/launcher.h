/* Our own launcher: runs this program again, once for each rank on this node, and looks after the
 * workers until the last has ended. It opens no device, and no worker outlives it. */
#ifndef FT_DIST_LAUNCHER_H
#define FT_DIST_LAUNCHER_H

#include "config/config.h"

/* Gives each worker `arguments`, which end with NULL. A signal that asks the program to stop goes
 * to the workers first, and reaches this process when they have ended of it. Call this before any
 * thread is started. */
ft_status ft_launch(const ft_config *config, int workers, char *const *arguments, ft_error *error);

#endif
