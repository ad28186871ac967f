/* What Spider's test-suite scorer does to both queries before it runs them. */
#ifndef FT_TASKS_SQL_REWRITE_H
#define FT_TASKS_SQL_REWRITE_H

/* In place: closes up "> =", "< =" and "! =", deletes the keyword DISTINCT, and turns
 * YEAR(CURDATE()) into 2020. Only DISTINCT is safe inside quotes. */
void ft_sql_rewrite(char *query);

#endif
