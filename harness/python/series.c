/* For ulpgate/_series.py: a gradient's figures, by the code that gives them for a train on the host. */
#include "core/format.h"
#include "device/device.h"

#include <math.h>

void ug_py_measure(void *data, int64_t count, const char *dtype, double *norm, uint64_t *digest)
{
    const ug_device *host = ug_host_device(32);
    ug_tensor tensor = {data, .rank = 1, .shape = {count}};
    ug_error error;
    ug_dtype_parse(dtype, &tensor.dtype, &error); /* the package gives only our own names */
    *norm = sqrt(host->sum_squares(&tensor));
    *digest = host->fingerprint(ug_flat_region(data, ug_tensor_bytes(&tensor)));
}
