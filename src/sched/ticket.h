#pragma once

#include "runtime/ticket.h"
