/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_SCATTER_H
#define FOOTHILL_ACLNNOP_SCATTER_H

#include "acl/acl.h"

/* This header declares nothing. It exists because llama.cpp includes it. */

#endif
