/* Where programs look for the descriptors and the executor. foothill declares them in acl/acl.h. */
#ifndef FOOTHILL_ACLNN_ACLNN_BASE_H
#define FOOTHILL_ACLNN_ACLNN_BASE_H

#include "acl/acl.h"

#endif
