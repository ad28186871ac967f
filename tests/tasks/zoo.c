#include "tasks/zoo.h"

#include <sqlite3.h>

static const char zoo[] =
    "CREATE TABLE keeper (id INTEGER PRIMARY KEY, name TEXT, age INT, Ärztin TEXT);"
    "CREATE TABLE animal (id INTEGER PRIMARY KEY, name TEXT, kind TEXT, weight REAL,"
    "                     keeper_id INT REFERENCES keeper (id));"
    "INSERT INTO keeper VALUES (1, 'Ada', 30, NULL), (2, 'Ben', 45, NULL), (3, 'Cy', 30, 'ja');"
    "INSERT INTO animal VALUES (1, 'Rex', 'wolf', 30.0, 2), (2, 'Pip', 'distinct', 0.5, 1),"
    "                          (3, 'Ash', 'wolf', 45.0, 2);";

ft_path write_database(const char *name, const char *script) {
    const ft_path path =
        ft_is_file(scratch_path(name).text) ? scratch_path(name) : scratch_file(name, "");
    sqlite3 *database = NULL;
    const bool written =
        sqlite3_open(path.text, &database) == SQLITE_OK &&
        sqlite3_exec(database, "PRAGMA synchronous = OFF", NULL, NULL, NULL) == SQLITE_OK &&
        sqlite3_exec(database, script, NULL, NULL, NULL) == SQLITE_OK;
    EXPECT(written, "%s: %s", name, sqlite3_errmsg(database));
    sqlite3_close(database);
    return path;
}

ft_path zoo_dataset(void) {
    static const char name[] = "dataset/database/zoo/zoo.sqlite";
    if (!ft_is_file(scratch_path(name).text)) {
        write_database(name, zoo);
    }
    return scratch_path("dataset");
}

ft_sql_verdict score_in_zoo(ft_sql_options options, const char *gold, const char *predicted,
                            const ft_log *log) {
    const ft_path dataset = zoo_dataset();
    options.dataset_dir = dataset.text;
    const ft_sql_example example = {.database_id = "zoo", .gold = gold, .predicted = predicted};
    ft_sql_verdict verdict;
    ft_error error;
    REQUIRE_OK(ft_sql_score(&options, &example, 1, &verdict, log, &error), error);
    return verdict;
}
