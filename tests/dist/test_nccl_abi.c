/* Our own declarations of NCCL's types, against its header. */
#include <nccl.h>

#include "cuda/nccl_library.h"
#include "support/test.h"

static void the_constants_are_nccls(void) {
    CU_ASSERT_EQUAL((int)FT_NCCL_SUCCESS, ncclSuccess);
    CU_ASSERT_EQUAL((int)FT_NCCL_IN_PROGRESS, ncclInProgress);
    CU_ASSERT_EQUAL((int)FT_NCCL_BYTE, ncclUint8);
    CU_ASSERT_EQUAL((int)FT_NCCL_FLOAT32, ncclFloat32);
    CU_ASSERT_EQUAL((int)FT_NCCL_FLOAT64, ncclFloat64);
    CU_ASSERT_EQUAL((int)FT_NCCL_SUM, ncclSum);
    CU_ASSERT_EQUAL(sizeof(ft_nccl_id), sizeof(ncclUniqueId));
}

static void our_config_is_the_start_of_nccls(void) {
    const ncclConfig_t theirs = NCCL_CONFIG_INITIALIZER;
    CU_ASSERT_EQUAL(FT_NCCL_NONBLOCKING.magic, theirs.magic);
    CU_ASSERT_EQUAL(FT_NCCL_NONBLOCKING.version, NCCL_VERSION(2, 14, 0));
    CU_ASSERT_EQUAL(offsetof(ft_nccl_config, magic), offsetof(ncclConfig_t, magic));
    CU_ASSERT_EQUAL(offsetof(ft_nccl_config, version), offsetof(ncclConfig_t, version));
    CU_ASSERT_EQUAL(offsetof(ft_nccl_config, blocking), offsetof(ncclConfig_t, blocking));
}

TEST_MAIN(TEST(the_constants_are_nccls), TEST(our_config_is_the_start_of_nccls))
