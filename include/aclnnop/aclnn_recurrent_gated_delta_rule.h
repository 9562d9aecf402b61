/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_RECURRENT_GATED_DELTA_RULE_H
#define FOOTHILL_ACLNNOP_RECURRENT_GATED_DELTA_RULE_H

#include "acl/acl.h"

/* This header declares nothing. It exists because llama.cpp includes it. */

#endif
