#include "common/narrow.h"

static const narrow_format formats[] = {
    {UG_E2M1, 1, 0, 6, 0x08, 0x07},           {UG_E4M3, 3, -6, 448, 0x80, 0x7F},
    {UG_E5M2, 2, -14, 57344, 0x80, 0x7F},     {UG_E4M3FNUZ, 3, -7, 240, 0x80, 0x80},
    {UG_E5M2FNUZ, 2, -15, 57344, 0x80, 0x80},
};

const narrow_format *narrow_format_of(ug_dtype dtype)
{
    for (int i = 0; i < UG_COUNT(formats); i++)
        if (formats[i].dtype == dtype)
            return &formats[i];
    return NULL;
}

narrow_values narrow_values_of(ug_dtype dtype)
{
    narrow_values values = {0};
    for (int code = 0; code < (dtype == UG_E2M1 ? 16 : 256); code++)
        values.of[code] = (float)ug_decode((uint64_t)code, dtype);
    return values;
}
