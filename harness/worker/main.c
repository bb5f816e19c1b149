#include "worker/serve.h"

int main(int argc, char **argv)
{
    return ug_serve(argc - 1, argv + 1, NULL);
}
