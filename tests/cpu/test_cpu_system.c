/* Limits are read from mock /proc and /sys trees. */
#include <stdlib.h>

#include "cpu/system.h"
#include "support/test.h"

#define V2_MOUNT "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define OTHER_MOUNT "24 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"

enum { AVAILABLE = 8000 * 1024 };

static ft_path root;
static int trees;

static void put(const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "tree%d/%s", trees, name);
    scratch_file(path, text);
}

static void begin_tree(const char *groups, const char *mounts) {
    char name[32];
    snprintf(name, sizeof name, "tree%d", ++trees);
    root = scratch_path(name);
    put("proc/meminfo", "MemTotal:   16000 kB\nMemFree:   100 kB\nMemAvailable:   8000 kB\n");
    put("proc/self/status", "Name:\tt\nVmSize:\t  900 kB\nVmHWM:\t  300 kB\nVmRSS:\t  200 kB\n");
    put("proc/self/cgroup", groups);
    put("proc/self/mountinfo", mounts);
    unsetenv("OMP_NUM_THREADS");
}

#define EXPECT_FREE(bytes)                                                                         \
    EXPECT(ft_system_memory(root.text).free_bytes == (bytes), "%zu bytes are free",                \
           ft_system_memory(root.text).free_bytes)

static void memory_without_limits(void) {
    begin_tree("0::/job\n", OTHER_MOUNT V2_MOUNT);
    put("sys/fs/cgroup/job/memory.max", "max\n");
    put("sys/fs/cgroup/job/memory.current", "5000\n");
    const ft_device_memory memory = ft_system_memory(root.text);
    CU_ASSERT_EQUAL(memory.free_bytes, AVAILABLE);
    CU_ASSERT_EQUAL(memory.used_bytes, 204800);
    CU_ASSERT_EQUAL(memory.peak_used_bytes, 307200);
}

static void memory_in_nested_v2_groups(void) {
    begin_tree("0::/user/job\n", OTHER_MOUNT V2_MOUNT);
    put("sys/fs/cgroup/user/job/memory.max", "10000\n");
    put("sys/fs/cgroup/user/job/memory.current", "7000\n");
    EXPECT_FREE(3000);
    /* Shared memory is among "file", but cannot be dropped. */
    put("sys/fs/cgroup/user/job/memory.stat",
        "anon 1000\nfile 6000\nshmem 3500\ninactive_file 2000\nactive_file 500\n");
    EXPECT_FREE(5500);
    put("sys/fs/cgroup/user/job/memory.high", "9000\n");
    EXPECT_FREE(4500);
    /* A larger limit, which siblings have all but used. */
    put("sys/fs/cgroup/user/memory.max", "50000\n");
    put("sys/fs/cgroup/user/memory.current", "49000\n");
    EXPECT_FREE(1000);
    put("sys/fs/cgroup/user/memory.current", "50001\n");
    EXPECT_FREE(0);
}

static void memory_in_a_v1_container(void) {
    begin_tree("5:cpuset:/other\n4:memory:/docker/abc/step\n0::/\n",
               "40 30 0:31 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
               "41 30 0:32 / /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n");
    put("sys/fs/cgroup/cpuset/memory.limit_in_bytes", "1\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    EXPECT_FREE(AVAILABLE);
    put("sys/fs/cgroup/memory/memory.usage_in_bytes", "6000\n");
    put("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\nhierarchical_memory_limit 9000\n"
                                            "total_inactive_file 700\ntotal_active_file 300\n");
    EXPECT_FREE(4000);
    put("sys/fs/cgroup/memory/step/memory.limit_in_bytes", "2500\n");
    EXPECT_FREE(2500);
}

static void odd_mounts(void) {
    begin_tree("0::/../outside\n",
               "garbage\n - \n30 24 0:26 / /my\\040groups rw - cgroup2 none rw\n");
    put("my groups/memory.max", "4096\n");
    put("outside/memory.max", "1\n");
    EXPECT_FREE(4096);
}

static void a_system_without_proc(void) {
    root = scratch_path("nothing");
    CU_ASSERT(ft_system_memory(root.text).free_bytes > 0);
    CU_ASSERT(ft_usable_threads(root.text) >= 1);
}

static void threads_follow_the_tightest_limit(void) {
    begin_tree("3:cpu,cpuacct:/job\n0::/user/job\n",
               V2_MOUNT "42 30 0:33 / /sys/v1 rw - cgroup cgroup rw,cpu,cpuacct\n");
    const int32_t cores = ft_usable_threads(root.text);
    if (cores < 2) {
        skip_test("a limit cannot show on one core");
        return;
    }
    put("sys/fs/cgroup/user/job/cpu.max", "max 100000\n");
    put("sys/v1/job/cpu.cfs_quota_us", "-1\n");
    put("sys/v1/job/cpu.cfs_period_us", "50000\n");
    setenv("OMP_NUM_THREADS", "100000", 1);
    CU_ASSERT_EQUAL(ft_usable_threads(root.text), cores);
    setenv("OMP_NUM_THREADS", "1,4", 1);
    CU_ASSERT_EQUAL(ft_usable_threads(root.text), 1);
    setenv("OMP_NUM_THREADS", "many", 1);

    put("sys/fs/cgroup/user/cpu.max", "20000 100000\n");
    CU_ASSERT_EQUAL(ft_usable_threads(root.text), 1);
    put("sys/fs/cgroup/user/cpu.max", "150000 100000\n");
    CU_ASSERT_EQUAL(ft_usable_threads(root.text), 2);
    put("sys/v1/job/cpu.cfs_quota_us", "50000\n");
    CU_ASSERT_EQUAL(ft_usable_threads(root.text), 1);
}

TEST_MAIN(TEST(memory_without_limits), TEST(memory_in_nested_v2_groups),
          TEST(memory_in_a_v1_container), TEST(odd_mounts), TEST(a_system_without_proc),
          TEST(threads_follow_the_tightest_limit))
