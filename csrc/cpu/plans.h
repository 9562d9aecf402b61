// A plan is what a kernel needs to know, apart from addresses. Python has made every check by now.
#pragma once

#include "kernels/add_rms_norm_quant.h"
#include "kernels/attention.h"
#include "kernels/dequantize.h"
#include "kernels/dynamic_quant.h"
#include "kernels/elementwise.h"
#include "kernels/exp_segsum.h"
#include "kernels/float_product.h"
#include "kernels/hifloat8.h"
#include "kernels/indexed_copy.h"
#include "kernels/int8_product.h"
#include "kernels/norm.h"
#include "kernels/rms_norm_backward.h"
#include "kernels/rotary.h"
#include "kernels/swiglu.h"
#include "kernels/traffic.h"
#include "kernels/upsample.h"
