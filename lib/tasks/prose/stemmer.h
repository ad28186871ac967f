/* Porter's stemmer (1980) in NLTK's variant, which rouge-score uses. The packaged Snowball stemmers
 * differ from it on common words ("dying", "skies", "day"). */
#ifndef FT_TASKS_PROSE_STEMMER_H
#define FT_TASKS_PROSE_STEMMER_H

#include <stddef.h>

/* In place, for three or more lower-case ASCII letters and digits. Returns the stem's length. */
size_t ft_stem(char *letters, size_t length);

#endif
