/* `train` and `eval`. All that can be refused is refused before anything costly happens. */
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "dist/ranks.h"
#include "train/agreement.h"
#include "train/describe.h"
#include "train/evaluation.h"
#include "train/output.h"
#include "train/results.h"

static ft_sentence describe_optimizer(const ft_config *config) {
    ft_sentence sentence = {0};
    if (config->optim == FT_OPTIM_ADAMW) {
        ft_append(sentence.text, sizeof sentence.text, "AdamW (betas %g and %g, epsilon %g)",
                  config->adam_beta1, config->adam_beta2, config->adam_epsilon);
    } else {
        ft_append(sentence.text, sizeof sentence.text,
                  "Adafactor (no relative step, parameter scaling or momentum)");
    }
    ft_append(sentence.text, sizeof sentence.text, ", rate %g, weight decay %g",
              config->learning_rate, config->weight_decay);
    return sentence;
}

static void announce(const ft_loop *loop) {
    const ft_job *job = loop->engine->job;
    const ft_fitting *fitting = &loop->engine->fitting;
    const ft_sentence changes = ft_describe_changes(fitting);
    FT_INFO(job->log, "Model      %s", ft_describe_model(job).text);
    FT_INFO(job->log, "Data       %s", ft_describe_data(job).text);
    FT_INFO(job->log, "Device     %s", ft_describe_device(fitting).text);
    if (job->group != NULL) {
        ft_sentence ranks = {0};
        ft_group_describe(job->group, ranks.text, sizeof ranks.text);
        FT_INFO(job->log, "Ranks      %s", ranks.text);
    }
    FT_INFO(job->log, "Memory     %s planned, of %s",
            ft_bytes_label(loop->engine->planned_bytes).text,
            ft_bytes_label(fitting->request.budget).text);
    if (job->uses[FT_TRAINING_SET]) {
        FT_INFO(job->log, "Batch      %s, %lld update%s", ft_describe_batch(job).text,
                (long long)loop->total_steps, ft_plural(loop->total_steps));
        FT_INFO(job->log, "Schedule   %s", ft_describe_schedule(fitting).text);
        FT_INFO(job->log, "Optimizer  %s", describe_optimizer(job->config).text);
    }
    if (fitting->plan.generation_examples > 0) {
        FT_INFO(job->log, "Generation %s", ft_describe_generation(fitting).text);
    }
    if (changes.text[0] != '\0') {
        FT_INFO(job->log, "Changed    %s", changes.text);
    }
}

static ft_status set_up(ft_loop *loop, ft_job *job, ft_error *error) {
    const bool training = job->uses[FT_TRAINING_SET];
    FT_TRY(ft_job_open_tokenizer(job, error));
    for (int set = 0; set < FT_SET_COUNT; set++) {
        if (job->uses[set]) {
            FT_TRY(ft_job_load_set(job, set, error));
        }
    }
    FT_TRY(ft_agree_on_inputs(job, error));
    FT_TRY(ft_check_evaluation(job, error));
    FT_TRY(ft_plan_predictions(job, error));
    FT_TRY(ft_engine_open(loop->engine, job, error));
    if (training) {
        FT_TRY(ft_loop_prepare(loop, error));
    } else {
        FT_TRY(ft_warn_of_other_model(job, error));
    }
    FT_TRY(ft_job_open_weights(job, error));
    if (ft_job_writes(job)) {
        /* A better model is written beside the one that it replaces. */
        const size_t copies = job->config->load_best_model_at_end ? 2 : 1;
        const size_t saved_bytes =
            training ? copies * (size_t)job->layout.elements * sizeof(float) : 0;
        FT_TRY(ft_prepare_output_folder(job->config, saved_bytes, error));
    }
    return ft_engine_start(loop->engine, error);
}

/* The other ranks wait here, so that nothing they do can cut the writing short. */
static ft_status save_results(ft_loop *loop, FILE *out, ft_error *error) {
    const ft_job *job = loop->engine->job;
    FT_TRY(ft_group_report(job->group, FT_SAVING, error));
    FT_TRY(ft_engine_measure_peak(loop->engine, error));
    if (ft_job_writes(job)) {
        FT_TRY(ft_write_results(loop, out, error));
    }
    return ft_group_barrier(job->group, error);
}

/* A model is saved before the last evaluation, so that no failure there can cost the training. */
static ft_status train(ft_loop *loop, ft_error *error) {
    const ft_job *job = loop->engine->job;
    if (ft_job_writes(job)) {
        FT_TRY(ft_history_start_reports(&loop->history, job->config, job->log, error));
    }
    FT_TRY(ft_loop_run(loop, error));
    const bool holds_best = job->config->load_best_model_at_end && loop->selection.best_step > 0;
    if (!holds_best) {
        FT_TRY(ft_save_model(loop->engine, error));
    }
    FT_TRY(save_results(loop, NULL, error));
    FT_INFO(job->log, "%s %s after %s; peak memory %s",
            holds_best ? "The best model is in" : "Saved the model to", job->config->output_dir,
            ft_duration_label(loop->summary.seconds).text,
            ft_bytes_label(loop->engine->peak_bytes).text);
    return FT_OK;
}

static ft_status work(ft_loop *loop, FILE *out, ft_error *error) {
    const ft_job *job = loop->engine->job;
    announce(loop);
    if (job->uses[FT_TRAINING_SET]) {
        FT_TRY(train(loop, error));
    }
    if (job->uses[FT_EVALUATION_SET]) {
        FT_TRY(ft_loop_evaluate(loop, error));
        FT_TRY(ft_loop_restore_best(loop, error));
    }
    if (job->uses[FT_TEST_SET]) {
        FT_TRY(ft_loop_predict(loop, error));
    }
    FT_TRY(save_results(loop, out, error));
    ft_predictions_show(&loop->predictions);
    return FT_OK;
}

static ft_status run(ft_loop *loop, ft_job *job, const ft_config *config, ft_group *group,
                     FILE *out, const ft_log *log, ft_error *error) {
    FT_TRY(ft_agree_on_settings(config, group, error));
    if (config->do_train && ft_group_seat(group).rank == 0) {
        FT_TRY(ft_check_output_folder(config, error));
    }
    FT_TRY(ft_job_open(job, config, group, log, error));
    FT_TRY(set_up(loop, job, error));
    return work(loop, out, error);
}

static ft_status run_rank(const ft_config *config, ft_group *group, FILE *out, const ft_log *log,
                          ft_error *error) {
    ft_job job = {0};
    ft_engine engine = {0};
    ft_loop loop = {.engine = &engine};
    const ft_status status =
        ft_group_end(group, run(&loop, &job, config, group, out, log, error), error);
    ft_loop_free(&loop);
    ft_engine_close(&engine);
    ft_job_close(&job);
    return status;
}

ft_status ft_train(const ft_config *config, const ft_process *process, FILE *out, const ft_log *log,
                   ft_error *error) {
    FT_TRY(ft_config_require_data(config, error));
    return ft_run_ranks(run_rank, config, process, out, log, error);
}

ft_status ft_evaluate(const ft_config *config, const ft_process *process, FILE *out,
                      const ft_log *log, ft_error *error) {
    ft_config evaluation = *config;
    evaluation.do_train = false;
    evaluation.do_eval = true;
    return ft_train(&evaluation, process, out, log, error);
}
