// What the library takes from its host, and what it must not: CPU quotas and locales.
#include "unit.h"

#include "base/cgroup.h"

#include <ggufkit/job.h>
#include <ggufkit/model.h>
#include <ggufkit/quants.h>

#include <locale.h>
#include <stdlib.h>

static char folder[] = "/tmp/ggufkit-test-XXXXXX";

static const char *inside(const char *name) { return arena_format(&arena, &error, "%s/%s", folder, name); }

// Runs a line of shell in the folder.
static int shell(const char *line) {
    return system(arena_format(&arena, &error, "cd %s && %s", folder, line)); // NOLINT(cert-env33-c)
}

static void the_least_quota_above_the_process_counts(void **state) {
    assert_int_equal(shell("mkdir -p v2/slice/job/step v2/other && echo 'max 100000' >v2/slice/job/step/cpu.max &&"
                           "echo '600000 100000' >v2/slice/job/cpu.max && echo '250000 100000' >v2/slice/cpu.max &&"
                           "echo '100000 100000' >v2/other/cpu.max && echo 0::/slice/job/step >cgroup &&"
                           "echo \"30 20 0:26 / $PWD/v2 rw shared:4 - cgroup2 cgroup2 rw\" >mountinfo"),
                     0);
    assert_int_equal(cgroup_cpu_quota(folder), 3);
    assert_int_equal(cgroup_memory_limit(folder), UINT64_MAX);
    assert_int_equal(shell("echo max >v2/slice/job/step/memory.max && echo 4000000 >v2/slice/job/memory.max"), 0);
    assert_int_equal(cgroup_memory_limit(folder), 4000000);
    assert_int_equal(shell("echo 0::/ >cgroup"), 0);
    assert_int_equal(cgroup_cpu_quota(folder), UINT64_MAX);
    assert_int_equal(cgroup_cpu_quota(inside("missing")), UINT64_MAX);
}

static void a_container_of_version_1_sees_only_its_own_group(void **state) {
    assert_int_equal(
        shell("mkdir -p v1/inner && echo 800000 >v1/cpu.cfs_quota_us && echo -1 >v1/inner/cpu.cfs_quota_us &&"
              "echo 100000 | tee v1/inner/cpu.cfs_period_us >v1/cpu.cfs_period_us &&"
              "printf '5:cpuset:/\\n4:cpu,cpuacct:/docker/abc/inner\\n0::/\\n' >cgroup &&"
              "echo \"31 20 0:27 /docker/abc $PWD/v1 ro - cgroup cgroup rw,cpu,cpuacct\" >mountinfo"),
        0);
    assert_int_equal(cgroup_cpu_quota(folder), 8);
    assert_int_equal(shell("echo 150000 >v1/inner/cpu.cfs_quota_us"), 0);
    assert_int_equal(cgroup_cpu_quota(folder), 2);
}

static bool has_decimal_comma(void) { return text_equals(arena_format(&arena, &error, "%.1f", 0.5), "0,5"); }

// Few machines have such a locale installed, so one is compiled. localedef complains about all that it lacks.
static bool choose_decimal_comma(void) {
    shell("printf 'CHARMAP\\n<U002C> \\\\x2c\\nEND CHARMAP\\n' >charmap &&"
          "printf 'LC_NUMERIC\\ndecimal_point \"<U002C>\"\\nthousands_sep \"\"\\ngrouping -1\\nEND LC_NUMERIC\\n' "
          ">source &&"
          "localedef -c -f ./charmap -i ./source ./comma >/dev/null 2>&1");
    setenv("LOCPATH", folder, 1);
    return setlocale(LC_NUMERIC, "comma") && has_decimal_comma();
}

static bool cancel_outside_host_locale(void *context, uint64_t done, uint64_t total) { return has_decimal_comma(); }

static void numbers_have_points_in_any_locale(void **state) {
    if (!choose_decimal_comma())
        skip();
    gk_error failure;
    gk_job *job = gk_job_new("tests/golden/folder", inside("out.gguf"), "auto", &failure);
    assert_true(gk_job_set(job, "--target-bpw", "12.5", &failure));
    assert_true(gk_job_set(job, "--override-kv", "llama.rope.freq_base=float:1234.5", &failure));
    assert_true(gk_job_run(job, &(gk_options){.progress = cancel_outside_host_locale}, &failure));
    gk_job_free(job);

    gk_model *model = gk_model_open(inside("out.gguf"), &failure);
    gk_value value;
    assert_true(gk_model_value(model, "llama.rope.freq_base", &value));
    assert_true(gk_value_number(value) == 1234.5);
    gk_model_close(model);

    uint16_t half = 0;
    assert_false(gk_quantize(GK_F16, &(float){70000.5F}, 1, 1, NULL, &half, NULL, &failure));
    assert_non_null(strstr(failure.message, "70000.5"));
    assert_true(has_decimal_comma());
    setlocale(LC_NUMERIC, "C");
}

static int make_folder(void **state) { return !mkdtemp(folder); }

static int remove_folder(void **state) {
    const int status = shell(arena_format(&arena, &error, "rm -r %s", folder));
    arena_free(&arena);
    return status;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_least_quota_above_the_process_counts),
        TEST(a_container_of_version_1_sees_only_its_own_group),
        TEST(numbers_have_points_in_any_locale),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
