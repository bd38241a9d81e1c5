#include "base/pairs.h"

#include "base/wire.h"

void pairs_append(struct text *pairs, struct str name, struct str value)
{
	wire_put_str(pairs, name, 2);
	wire_put_str(pairs, value, 4);
}

bool pairs_next(struct str *pairs, struct str *name, struct str *value)
{
	struct wire in = {*pairs};
	*name = wire_get_str(&in, 2);
	*value = wire_get_str(&in, 4);
	*pairs = in.rest;
	return !in.failed;
}

struct str pairs_find(struct str pairs, struct str name)
{
	struct str found, value;
	while (pairs_next(&pairs, &found, &value))
		if (str_equal(found, name))
			return value;
	return STR_NONE;
}
