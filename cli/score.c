#include "command.h"

enum { GOLD, PREDICTED, DATASET_DIR };

static ft_status run(const invocation *call, ft_error *error) {
    return ft_score(call->values[GOLD], call->values[PREDICTED], call->values[DATASET_DIR],
                    call->format, stdout, call->log, error);
}

const command score_command = {
    .name = "score",
    .summary = "score predicted SQL by Spider's exact set match and by execution",
    .details = "  --gold         a query, a tab and a database id on each line\n"
               "  --pred         a query on each line\n"
               "  --dataset-dir  the folder that holds database/ID/ID.sqlite\n"
               "  --json         a line for each example with exact_match, exec and hardness\n\n"
               "Blank lines separate dialogues, which are then also scored as wholes.\n",
    .example =
        "ft-seq2seq score --gold spider/dev_gold.sql --pred predicted.sql --dataset-dir spider",
    .required_options =
        {[GOLD] = "--gold", [PREDICTED] = "--pred", [DATASET_DIR] = "--dataset-dir"},
    .takes_json = true,
    .run = run,
};
