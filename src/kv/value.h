/* Values and their pieces. All but the checksums' functions run under the lock. */
#pragma once

#include "kv/internal.h"

/* With one hold. It needs no lock. */
struct value *value_create(void);

/* Of its first piece that is on a drive, which is its largest there, or NULL. */
struct run *value_drive_run(const struct value *value);
void value_release(struct kv *kv, struct value *value);

struct piece *value_add_piece(struct kv *kv, struct value *value, uint32_t size);

/* Takes over `parts`. */
void value_set_parts(struct kv *kv, struct value *value, struct part_info *parts, uint32_t count);

/* Moves the value's RAM and drive bytes into the books of an entry's bucket, or with NULL out. */
void value_set_entry(struct value *value, struct entry *entry);

/* Each takes over the hold on `run`, or with NULL only lets go of the piece's last one. */
void piece_set_ram(struct piece *piece, struct run *run);
void piece_set_drive(struct piece *piece, struct run *run);

/* Puts it at the end of that state's list. */
void piece_set_state(struct kv *kv, struct piece *piece, enum piece_state state);

void piece_take_checksums(struct piece *piece, const char *data);

/* `data` holds whole blocks of the piece, from `offset` on. */
bool piece_verify(const struct piece *piece, uint32_t offset, struct str data);
