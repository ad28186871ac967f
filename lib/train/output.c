#include "train/output.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/log.h"
#include "base/units.h"
#include "model/export.h"

#define WEIGHTS_FILE "model.safetensors"

ft_status ft_output_path(const ft_config *config, const char *name, ft_path *path,
                         ft_error *error) {
    return ft_path_format(path, error, "%s/%s", config->output_dir, name);
}

ft_status ft_check_output_folder(const ft_config *config, ft_error *error) {
    static const char *const signs_of_a_model[] = {
        WEIGHTS_FILE,  "model.safetensors.index.json", "pytorch_model.bin",
        "config.json", "trainer_state.json",
    };
    for (size_t i = 0; i < FT_COUNT(signs_of_a_model) && !config->overwrite_output_dir; i++) {
        ft_path path;
        FT_TRY(ft_output_path(config, signs_of_a_model[i], &path, error));
        if (ft_is_file(path.text)) {
            return FT_FAIL(error, FT_BAD_INPUT,
                           "%s already holds %s, which training would replace; choose another "
                           "output_dir, or allow it with --overwrite-output-dir",
                           config->output_dir, signs_of_a_model[i]);
        }
    }
    return FT_OK;
}

static bool is_same_file(const char *path, const char *other_path) {
    struct stat one;
    struct stat other;
    return stat(path, &one) == 0 && stat(other_path, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

ft_status ft_warn_of_other_model(const ft_job *job, ft_error *error) {
    const ft_config *config = job->config;
    ft_path weights;
    FT_TRY(ft_output_path(config, WEIGHTS_FILE, &weights, error));
    if (ft_is_file(weights.text) &&
        (job->model_source == NULL ||
         !is_same_file(config->model_name_or_path, config->output_dir))) {
        FT_WARN(job->log,
                "this evaluates %s, not the model in %s, where the results go; for that one, add "
                "--model-name-or-path %s",
                job->model_source != NULL ? config->model_name_or_path : "random weights",
                config->output_dir, config->output_dir);
    }
    return FT_OK;
}

ft_status ft_prepare_output_folder(const ft_config *config, size_t bytes, ft_error *error) {
    const char *folder = config->output_dir;
    FT_TRY(ft_make_directory(folder, error));
    if (access(folder, W_OK | X_OK) != 0) {
        return FT_FAIL(error, FT_BAD_INPUT, "cannot write to %s: %s; choose another output_dir",
                       folder, strerror(errno));
    }
    struct statvfs disk;
    /* Some network file systems report no size at all. */
    if (statvfs(folder, &disk) == 0 && disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < bytes) {
        return FT_FAIL(error, FT_FAILED,
                       "the model takes %s, and the disk of %s has %s free; make room or choose "
                       "another output_dir",
                       ft_bytes_label(bytes).text, folder,
                       ft_bytes_label(disk.f_bavail * disk.f_frsize).text);
    }
    return FT_OK;
}

/* They describe the model that has just been replaced, and this run may not write its own. */
static ft_status remove_old_results(const ft_config *config, ft_error *error) {
    static const char *const names[] = {"trainer_state.json", "train_results.json",
                                        "eval_results.json", "predict_results.json",
                                        "all_results.json"};
    for (size_t i = 0; i < FT_COUNT(names); i++) {
        ft_path path;
        FT_TRY(ft_output_path(config, names[i], &path, error));
        FT_TRY(ft_remove_stale(path.text, error));
    }
    return FT_OK;
}

static ft_status write_model(ft_engine *engine, ft_error *error) {
    const ft_job *job = engine->job;
    const char *folder = job->config->output_dir;
    ft_path weights;
    FT_TRY(ft_output_path(job->config, WEIGHTS_FILE, &weights, error));
    /* The weights go first: if they are refused, a model that was there stays whole. */
    FT_TRY(ft_model_save_weights(&engine->model, &engine->staging, weights.text, error));
    FT_TRY(
        ft_architecture_write(&job->layout.architecture, job->config_location.text, folder, error));
    FT_TRY(ft_tokenizer_save(job->tokenizer, folder, error));
    const bool replaces_another_run = job->config->overwrite_output_dir && !engine->has_saved;
    engine->has_saved = true;
    return replaces_another_run ? remove_old_results(job->config, error) : FT_OK;
}

ft_status ft_save_model(ft_engine *engine, ft_error *error) {
    const ft_job *job = engine->job;
    FT_TRY(ft_group_report(job->group, FT_SAVING, error));
    if (ft_job_writes(job)) {
        FT_TRY(write_model(engine, error));
    }
    return ft_group_barrier(job->group, error);
}

ft_status ft_save_json(const ft_config *config, const char *name, json_object *value,
                       ft_error *error) {
    ft_path path;
    FT_TRY(ft_output_path(config, name, &path, error));
    return ft_json_write(path.text, value, error);
}
