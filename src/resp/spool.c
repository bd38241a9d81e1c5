#include "resp/spool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum {
	piece_size = 256 * 1024
};

/* Never empty while it is in a spool. */
struct spool_piece {
	struct spool_piece *next;
	struct buffer buffer;
	size_t start, end;
};

static struct spool_piece *take_piece(struct spool *spool)
{
	if (!allowance_take(spool->allowance, piece_size))
		return NULL;
	struct buffer buffer = pool_try_take(spool->pool, piece_size);
	if (!buffer.data) {
		allowance_give(spool->allowance, piece_size);
		return NULL;
	}
	struct spool_piece *piece = must_calloc(1, sizeof(*piece));
	piece->buffer = buffer;
	return piece;
}

static void give_piece(struct spool *spool, struct spool_piece *piece)
{
	pool_give(spool->pool, &piece->buffer);
	allowance_give(spool->allowance, piece_size);
	free(piece);
}

static enum spool_result fill_piece(struct spool_piece *piece, int socket)
{
	ssize_t got = recv(socket, piece->buffer.data + piece->end, piece_size - piece->end,
	                   MSG_DONTWAIT);
	piece->end += got > 0 ? (size_t)got : 0;
	return got > 0 ? SPOOL_GREW : got && errno == EAGAIN ? SPOOL_QUIET : SPOOL_STUCK;
}

enum spool_result spool_receive(struct spool *spool, int socket)
{
	if (spool->first && spool->last->end < piece_size)
		return fill_piece(spool->last, socket);
	struct spool_piece *piece = take_piece(spool);
	if (!piece)
		return SPOOL_STUCK;
	enum spool_result result = fill_piece(piece, socket);
	if (result != SPOOL_GREW) {
		give_piece(spool, piece);
		return result;
	}
	*(spool->first ? &spool->last->next : &spool->first) = piece;
	spool->last = piece;
	return result;
}

static void drop_first(struct spool *spool)
{
	struct spool_piece *piece = spool->first;
	spool->first = piece->next;
	give_piece(spool, piece);
}

size_t spool_read(struct spool *spool, void *buffer, size_t size)
{
	struct spool_piece *piece = spool->first;
	if (!piece)
		return 0;
	size = min_u64(size, piece->end - piece->start);
	memcpy(buffer, piece->buffer.data + piece->start, size);
	piece->start += size;
	if (piece->start == piece->end)
		drop_first(spool);
	return size;
}

void spool_clear(struct spool *spool)
{
	while (spool->first)
		drop_first(spool);
}
