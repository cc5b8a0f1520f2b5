/* For the C halves of the suite's Fortran tests. */
#pragma once

#include <mpi.h>

#include "mpitestconf.h"

#define F77_NAME_LOWER_USCORE 1
